"""Pay for each claim that a verifier finds true, and charge for each that it finds false."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any

from trl_vlm_halluc.claims import CheckedClaim, Claim, Kind
from trl_vlm_halluc.claims.ranking import Expected, expected
from trl_vlm_halluc.metrics.text import VAGUE_NOUNS, WORD, words
from trl_vlm_halluc.objects.english import word_set
from trl_vlm_halluc.rewards.base import Credit, Lesson, Row
from trl_vlm_halluc.rewards.faithful import FaithfulCaptionReward
lazy from trl_vlm_halluc.verifiers import Caption, Checker
lazy from trl_vlm_halluc.vision import image_digest

SHORT_ANSWER = 8  # words. "Two." is no prose, and is a good reply to a question
# What can be said of nearly any photo.
_FILLER_SUBJECTS = VAGUE_NOUNS | word_set(
    """image photo photograph picture scene setting background foreground area environment surroundings surface space
    view light lighting color colors colour colours shadow shadows shape shapes body part parts detail details"""
)
_FILLER = re.compile(r".* (?:is|are) (?:\w+ly )?(?:visible|present|shown|seen|various|real|in the (?:image|scene))\.")
_SENTENCE = re.compile(r"[^.!?\n]+[.!?\n]")


@dataclass
class ClaimReward(FaithfulCaptionReward):
    """A claim that is false with probability p earns `true_claim_bonus * (1 - p) - false_claim_penalty * p`.

    It also has all the terms of `FaithfulCaptionReward`. Those for listed objects apply where there is an `objects`
    column. The length that it asks for follows the column `base_words`, which `VLMPPOTrainer` supplies.

    Args:
        true_claim_bonus: Halved for each earlier claim of that kind about that thing, and 0 for a repeat or for filler.
        false_claim_penalty: For a claim that is made again, a quarter of it.
        idle_penalty: For each word of a sentence that claims nothing new, such as an opinion.
        length_tolerance: The share by which a caption may be shorter or longer than the base model's. Past that, its
            claims earn nothing, and each word costs `idle_penalty`.
        min_words: In place of the shortest length that the tolerance allows.
        verifier: As in `check`. By default SmolVLM-500M, which is loaded on first use.
        extractor: As in `check`.
    """

    min_words: int | None = None  # type: ignore[assignment]
    short_penalty: float = 4.0
    true_claim_bonus: float = 0.6
    false_claim_penalty: float = 1.8
    idle_penalty: float = 0.05
    length_tolerance: float = 0.25
    verifier: Any = None
    extractor: Any = None

    columns = ("image",)
    lessons = frozenset(Lesson)
    follows_base_length = True
    _row_columns = (*FaithfulCaptionReward._row_columns, "base_words", "claims")

    @cached_property
    def checker(self) -> Checker:
        return Checker(self.verifier, self.extractor, vocabulary=self.vocabulary)

    def prepare(self) -> None:
        _ = self.checker

    def _rows(self, captions: list[str], columns: dict[str, Any]) -> list[Row]:
        pairs = zip(captions, columns["image"], strict=True)
        claims = self.checker.verdicts([Caption(text, image, image_digest(image)) for text, image in pairs])
        if log_metric := columns.get("log_metric"):
            for name, values in zip(Expected._fields, zip(*map(expected, claims), strict=True), strict=True):
                log_metric(f"claims/{name}", fmean(values))
        return super()._rows(captions, columns | {"claims": claims})

    def _credit(self, caption: str, row: Row) -> Iterator[Credit]:
        yield from super()._credit(caption, row)
        said = list(WORD.finditer(caption))
        base = row.get("base_words")
        surplus = said[round(base * (1 + self.length_tolerance)) + 1 :] if base is not None else []
        informative = []
        for claim, share, p_false, blame in _weighed(row["claims"]):
            if share:
                informative.append(claim.start)
            if surplus and claim.end > surplus[0].start():
                share = 0
            if value := share * self.true_claim_bonus * (1 - p_false) - blame * self.false_claim_penalty * p_false:
                yield Credit(claim.start, claim.end, value)
        idle = {word.span() for word in surplus}
        for start, end in (sentence.span() for sentence in _SENTENCE.finditer(caption)):
            if not any(start <= own < end for own in informative):
                idle |= {word.span() for word in WORD.finditer(caption, start, end)}
        yield from (Credit(*span, -self.idle_penalty) for span in sorted(idle))

    def _min_words(self, row: Row) -> float:
        return (row.get("base_words") or 0) * (1 - self.length_tolerance) if self.min_words is None else self.min_words

    def _degeneracy(self, caption: str, row: Row) -> float:
        is_short_answer = 0 < len(words(caption)) <= SHORT_ANSWER and 0 < (row.get("base_words") or 0) <= SHORT_ANSWER
        return 0.0 if is_short_answer else super()._degeneracy(caption, row)


def _weighed(claims: Sequence[CheckedClaim]) -> Iterator[tuple[Claim, float, float, float]]:
    """Each judged claim, the share of the bonus that it can earn, its p_false, and the share of the penalty."""
    made: set[str] = set()
    about: Counter[tuple[Kind, str]] = Counter()
    for claim, p_false, _ in claims:
        if p_false is None:
            continue
        if claim.statement in made:
            # Naming a thing again is how prose says more about it, so only a likely invention pays for that.
            yield claim, 0.0, p_false, 0.25 * (claim.kind != Kind.OBJECT or p_false > 0.5)
            continue
        made.add(claim.statement)
        thing = claim.subject.rpartition(" ")[2]
        if thing in _FILLER_SUBJECTS or _FILLER.fullmatch(claim.statement):
            yield claim, 0.0, p_false, 1.0
            continue
        key = claim.kind, thing.removesuffix("s")
        yield claim, 0.5 ** about[key], p_false, 1.0
        about[key] += 1
