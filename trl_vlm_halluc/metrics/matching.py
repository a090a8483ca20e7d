"""One caption's objects against the objects in its image. Rewards and metrics share this."""

from collections.abc import Iterable
from dataclasses import dataclass

from trl_vlm_halluc.objects import Mention, Vocabulary, load_vocabulary


@dataclass(frozen=True, slots=True)
class ObjectMatch:
    """The mentions of a caption, and its classes: mentioned and there, mentioned only, and there only."""

    mentions: list[Mention]
    true: frozenset[str]
    invented: frozenset[str]
    missed: frozenset[str]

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


def match_objects(caption: str, objects: Iterable[str], vocabulary: Vocabulary | None = None) -> ObjectMatch:
    """Compare a caption with its image's labels. Labels outside the vocabulary are left out."""
    finder = vocabulary or load_vocabulary()
    labels = [objects] if isinstance(objects, str) else objects
    there = frozenset(finder.classes_of(labels))
    mentions = finder.find(caption)
    mentioned = frozenset([mention.name for mention in mentions])
    return ObjectMatch(mentions, mentioned & there, mentioned - there, there - mentioned)
