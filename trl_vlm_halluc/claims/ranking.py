"""Which of a photo's captions is truer. Saying less is the easy way to say nothing false, so it never counts."""

from collections.abc import Sequence
from itertools import permutations
from statistics import median
from typing import NamedTuple

from trl_vlm_halluc.claims.verdicts import CheckedCaption, CheckedClaim

ENOUGH_TRUE = 0.9  # of the true claims of the caption that it is set against
LENGTH_TOLERANCE = 0.15
MARGIN = 0.5  # false claims, at equal numbers of claims


class Expected(NamedTuple):
    """The numbers of distinct false and true claims that the probabilities add up to."""

    false: float
    true: float

    @property
    def false_share(self) -> float:
        return self.false / (self.false + self.true) if self.false + self.true else 1.0


def expected(claims: Sequence[CheckedClaim]) -> Expected:
    judged = {claim.statement: p_false for claim, p_false, _ in claims if p_false is not None}
    return Expected(false := sum(judged.values()), len(judged) - false)


def best(captions: Sequence[CheckedCaption]) -> CheckedCaption:
    """The one with the lowest share of false claims, among those with nearly the median number of true ones."""
    scored = [(own, expected(own.claims)) for own in captions]
    enough = ENOUGH_TRUE * median(score.true for _, score in scored)
    return min((pair for pair in scored if pair[1].true >= enough), key=lambda pair: pair[1].false_share)[0]


def preference(captions: Sequence[CheckedCaption]) -> tuple[CheckedCaption, CheckedCaption] | None:
    """The truer and the falser of the two that differ most in truth and hardly in length, if any do."""
    scores, lengths = [expected(own.claims) for own in captions], [len(own.caption.split()) for own in captions]
    gaps = {}
    for rows in permutations(range(len(captions)), 2):
        chosen, rejected = (scores[row] for row in rows)
        shorter, longer = sorted(lengths[row] for row in rows)
        if longer - shorter <= max(LENGTH_TOLERANCE * longer, 2) and chosen.true >= ENOUGH_TRUE * rejected.true:
            gaps[rows] = (rejected.false_share - chosen.false_share) * min(sum(chosen), sum(rejected))
    if not gaps or max(gaps.values()) < MARGIN:
        return None
    first, second = max(gaps, key=gaps.__getitem__)
    return captions[first], captions[second]
