"""Whether the listed objects that a caption names are in its photo. Rewards, logs and metrics all ask here."""

from collections.abc import Iterable, Set
from dataclasses import dataclass

from trl_vlm_halluc.claims.claim import Verdict
from trl_vlm_halluc.claims.replies import blank_reasoning
from trl_vlm_halluc.objects import Mention, Vocabulary, load_vocabulary


def listed_verdict(names: Iterable[str], labels: Set[str], doubted: Set[str]) -> Verdict:
    """The verdict on an object that goes by any of `names`. What a detector doubted is neither true nor false."""
    names = set(names)
    if names & labels:
        return Verdict.TRUE
    return Verdict.UNSURE if names & doubted else Verdict.FALSE


@dataclass(frozen=True, slots=True)
class ObjectMatch:
    """A caption's mentions, the verdict on each class that they name, and the photo's classes that they do not.

    No rate counts an unsure class, for or against the caption.
    """

    mentions: list[Mention]
    verdicts: dict[str, Verdict]
    missed: frozenset[str]

    @property
    def true(self) -> frozenset[str]:
        return self._classes(Verdict.TRUE)

    @property
    def invented(self) -> frozenset[str]:
        return self._classes(Verdict.FALSE)

    @property
    def unsure(self) -> frozenset[str]:
        return self._classes(Verdict.UNSURE)

    def _classes(self, verdict: Verdict) -> frozenset[str]:
        return frozenset([name for name, given in self.verdicts.items() if given is verdict])

    def count(self, verdict: Verdict) -> int:
        """The mentions with this verdict, repeats included."""
        return sum(self.verdicts[mention.name] is verdict for mention in self.mentions)

    @property
    def chair_i(self) -> float:
        return ratio(self.count(Verdict.FALSE), self.count(Verdict.FALSE) + self.count(Verdict.TRUE))

    @property
    def precision(self) -> float:
        return ratio(len(self.true), len(self.true) + len(self.invented))

    @property
    def recall(self) -> float:
        return ratio(len(self.true), len(self.true) + len(self.missed))

    @property
    def f1(self) -> float:
        return ratio(2 * len(self.true), 2 * len(self.true) + len(self.invented) + len(self.missed))


def ratio(part: float, whole: float) -> float:
    """A rate with nothing to count is 0."""
    return part / whole if whole else 0.0


def match_objects(
    caption: str, objects: Iterable[str], vocabulary: Vocabulary | None = None, uncertain: Iterable[str] | None = None
) -> ObjectMatch:
    """Compare a caption, less any reasoning, with its photo's labels and those that a detector doubted.

    Labels outside the vocabulary are left out.
    """
    finder = vocabulary or load_vocabulary()
    there, doubted = (finder.classes_of([row] if isinstance(row, str) else row) for row in (objects, uncertain))
    mentions = finder.find(blank_reasoning(caption))
    verdicts = {name: listed_verdict([name], there, doubted) for name in dict.fromkeys(m.name for m in mentions)}
    return ObjectMatch(mentions, verdicts, frozenset(there - verdicts.keys()))
