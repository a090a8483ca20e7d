"""The default reward: object F1, plus the terms that keep a caption a caption, with credit on the word."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

from trl_vlm_halluc.claims.claim import Verdict
from trl_vlm_halluc.claims.listed import ObjectMatch, match_objects
from trl_vlm_halluc.metrics.text import VAGUE_NOUNS, WORD
from trl_vlm_halluc.objects import load_vocabulary
from trl_vlm_halluc.rewards.base import Assessment, Completions, Credit, Lesson, Reward, Row
from trl_vlm_halluc.rewards.prose import degeneracy

_ENDS_IN_STUTTER = re.compile(r"\b(\w{3,}|\w+ \w+)s?,? \1s?$", re.IGNORECASE)


@dataclass
class FaithfulCaptionReward(Reward):
    """Object F1 with the terms below. `credit` says which words earned what.

    Args:
        vocabulary: Anything that `load_vocabulary` takes; COCO's 80 classes by default.
        true_bonus: For the first mention of each class in the photo. F1 alone pays little for one in a busy photo.
        invented_penalty: For the first mention of each class that is not in the photo.
        first_invented_penalty: On top, for the first such class, since one is enough to spoil a caption.
        repeated_invented_penalty: For each further mention of such a class.
        uncertain_penalty: For the first mention of a class in `uncertain_objects`, which F1 leaves out.
        denial_penalty: For naming a class only to deny it or compare with it. "There are no people" fills a caption at
            no risk, and may be false.
        repetition_penalty: For each word that completes a 4-gram already used.
        vague_penalty: For each noun such as "vehicle" or "item", with which a policy can dodge the vocabulary.
        min_words: The length, repeats aside, from which a caption is long enough.
        short_penalty: For no words at all, falling evenly to 0 at `min_words`.
        prose_penalty: For a list of nouns or gibberish. The test is for English: set 0 for another language.
        stutter_penalty: For a word or pair said twice running, as in "a dog dog". Left free, this grows into a loop.
    """

    vocabulary: Any = None
    true_bonus: float = 0.5
    invented_penalty: float = 0.9
    first_invented_penalty: float = 0.5
    repeated_invented_penalty: float = 0.2
    uncertain_penalty: float = 0.1
    denial_penalty: float = 0.4
    repetition_penalty: float = 0.15
    vague_penalty: float = 0.1
    min_words: int = 80
    short_penalty: float = 1.0
    prose_penalty: float = 3.0
    stutter_penalty: float = 0.5

    columns = ("objects",)
    lessons = frozenset({Lesson.ANSWERING})
    _row_columns: ClassVar[tuple[str, ...]] = ("objects", "uncertain_objects")  # read where they exist

    def __post_init__(self) -> None:
        self.vocabulary = load_vocabulary(self.vocabulary)
        # "vehicle" is not vague where it is the name of a class.
        named = {name.lower() for name in self.vocabulary.classes}
        self._vague_nouns = {noun for noun in VAGUE_NOUNS if not named & {noun, noun.removesuffix("s")}}

    def score(self, captions: list[str], **columns: Any) -> list[float]:
        return [total or 0.0 for total, _ in self.assess(captions, **columns)]

    def credit(self, completions: Completions, **columns: Any) -> list[list[Credit]]:
        """Each caption's reward by span. What the spans leave over, the prose penalty, is for the whole caption."""
        return [list(credits) for _, credits in self.assess(completions, **columns)]

    def assess(self, completions: Completions, **columns: Any) -> list[Assessment]:
        captions = self.captions(completions, columns)
        return list(map(self._assess, captions, self._rows(captions, columns), strict=True))

    def _rows(self, captions: list[str], columns: dict[str, Any]) -> list[Row]:
        names = [name for name in self._row_columns if columns.get(name)]
        return [{name: columns[name][row] for name in names} for row in range(len(captions))]

    def _assess(self, caption: str, row: Row) -> Assessment:
        credits = list(self._credit(caption, row))
        total = sum(credit.value for credit in credits)
        if self.prose_penalty:
            # What is not prose also loses what it earned, or naming enough objects would pay for the penalty.
            total -= self._degeneracy(caption.strip(), row) * (self.prose_penalty + max(total, 0))
        return Assessment(total, credits)

    def _degeneracy(self, caption: str, row: Row) -> float:
        return degeneracy(caption, self.vocabulary.find(caption))

    def _min_words(self, row: Row) -> float:
        return self.min_words

    def _credit(self, caption: str, row: Row) -> Iterator[Credit]:
        if row.get("objects") is not None:
            match = match_objects(caption, row["objects"], self.vocabulary, row.get("uncertain_objects"))
            yield from self._object_credit(match)
            yield from self._denial_credit(caption, set(match.verdicts))
        yield from self._wording_credit(caption, self._min_words(row))

    def _object_credit(self, match: ObjectMatch) -> Iterator[Credit]:
        """A class's first mention gets the change in F1 that it causes, so these changes add up to the F1."""
        seen: set[str] = set()
        true = invented = 0
        f1, present = 0.0, len(match.true | match.missed)
        for name, start, end in match.mentions:
            is_new = name not in seen
            seen.add(name)
            if match.verdicts[name] is Verdict.TRUE:
                true += is_new
                term = self.true_bonus * is_new
            elif match.verdicts[name] is Verdict.UNSURE:
                term = -self.uncertain_penalty * is_new
            elif is_new:
                term = -self.invented_penalty - self.first_invented_penalty * (invented == 0)
                invented += 1
            else:
                term = -self.repeated_invented_penalty
            previous, f1 = f1, 2 * true / max(true + invented + present, 1)
            if value := f1 - previous + term:
                yield Credit(start, end, value)

    def _denial_credit(self, caption: str, asserted: set[str]) -> Iterator[Credit]:
        for name, start, end in self.vocabulary.find(caption, asserted_only=False):
            if name not in asserted:  # "no other dogs" is fine beside a dog
                yield Credit(start, end, -self.denial_penalty)

    def _wording_credit(self, caption: str, min_words: float) -> Iterator[Credit]:
        matches = list(WORD.finditer(caption))
        words = [match[0].lower() for match in matches]
        used: set[tuple[str, ...]] = set()
        fresh = 0
        for index, match in enumerate(matches):
            first = max(index - 3, 0)
            gram = tuple(words[first : index + 1])
            if gram in used:
                yield Credit(*match.span(), -self.repetition_penalty)
            else:
                fresh += 1
                if _ENDS_IN_STUTTER.search(caption, matches[first].start(), match.end()):
                    yield Credit(*match.span(), -self.stutter_penalty)
            used.add(gram)
            if words[index] in self._vague_nouns:
                yield Credit(*match.span(), -self.vague_penalty)
        if fresh < min_words:
            yield Credit(len(caption), len(caption), -self.short_penalty * (1 - fresh / min_words))
