"""Pooled rates, with bootstrap intervals that resample whole images.

Every score here is a ratio of two sums, so one table of counts per image is all that a resample needs.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from trl_vlm_halluc.errors import InputError, listed

CONFIDENCE = 0.95
RESAMPLES = 2000
_DRAWS_AT_ONCE = 1_000_000


class Estimate(NamedTuple):
    """A value with its 95% interval."""

    value: float
    low: float
    high: float

    @property
    def excludes_zero(self) -> bool:
        """For a difference: whether it is more than the choice of images explains."""
        return self.low > 0 or self.high < 0


@dataclass(frozen=True)
class Tally:
    """For each image and score, the two counts whose sums give the score."""

    names: tuple[str, ...]
    image_ids: tuple[str, ...]
    counts: np.ndarray  # [images, scores, 2]: numerator and denominator

    @classmethod
    def of(cls, image_ids: Sequence[Hashable], ratios: Mapping[str, tuple[np.ndarray, np.ndarray]]) -> Tally:
        """Add up rows (captions or questions) by image. Images are sorted, so the rows' order changes nothing."""
        keys = [str(image_id) for image_id in image_ids]
        position = {key: index for index, key in enumerate(sorted(set(keys)))}
        counts = np.zeros((len(position), len(ratios), 2))
        np.add.at(counts, [position[key] for key in keys], np.array(list(ratios.values()), float).transpose(2, 0, 1))
        return cls(tuple(ratios), tuple(position), counts)

    def scores(self) -> dict[str, float]:
        return dict(zip(self.names, _rates(self.counts.sum(0)).tolist(), strict=True))

    def intervals(self, resamples: int = RESAMPLES, seed: int = 0) -> dict[str, Estimate]:
        """Each score with its percentile interval."""
        draws = np.concatenate([_rates(sums) for sums in _resampled_sums(self.counts, resamples, seed)])
        return _estimates(self.names, _rates(self.counts.sum(0)), draws)

    def summary(self) -> dict[str, Any]:
        """The scores and their intervals, ready for JSON."""
        return {"images": len(self.image_ids), **estimates_json(self.intervals())}


def paired_differences(baseline: Tally, other: Tally, resamples: int = RESAMPLES, seed: int = 0) -> dict[str, Estimate]:
    """`other` minus `baseline` for each score. Both sides see the same resampled images."""
    if baseline.names != other.names:
        raise InputError("These results hold different scores, so they cannot be compared.")
    if unshared := sorted(set(baseline.image_ids) ^ set(other.image_ids)):
        raise InputError(f"These results are on different images. Only one of them has: {listed(unshared)}.")
    both = np.stack([baseline.counts, other.counts], axis=1)  # [images, 2, scores, 2]
    draws = np.concatenate([_rates(sums) for sums in _resampled_sums(both, resamples, seed)])
    before, after = _rates(both.sum(0))
    return _estimates(baseline.names, after - before, draws[:, 1] - draws[:, 0])


def mean_intervals(tallies: Sequence[Tally], resamples: int = RESAMPLES, seed: int = 0) -> dict[str, Estimate]:
    """The plain mean of each score over several tallies. An image that they share is drawn for all at once."""
    position = {key: index for index, key in enumerate(sorted({key for tally in tallies for key in tally.image_ids}))}
    counts = np.zeros((len(position), len(tallies), len(tallies[0].names), 2))
    for index, tally in enumerate(tallies):
        counts[[position[key] for key in tally.image_ids], index] = tally.counts
    draws = np.concatenate([_rates(sums).mean(1) for sums in _resampled_sums(counts, resamples, seed)])
    return _estimates(tallies[0].names, _rates(counts.sum(0)).mean(0), draws)


def estimates_json(estimates: Mapping[str, Estimate]) -> dict[str, Any]:
    """Each value under its name, and its interval under `intervals`."""
    intervals = {name: [low, high] for name, (_, low, high) in estimates.items()}
    return {**{name: estimate.value for name, estimate in estimates.items()}, "intervals": intervals}


def _rates(sums: np.ndarray) -> np.ndarray:
    part, whole = sums[..., 0], sums[..., 1]
    return np.divide(part, whole, out=np.zeros_like(part), where=whole > 0)


def _resampled_sums(counts: np.ndarray, resamples: int, seed: int) -> Iterator[np.ndarray]:
    """The totals of each resample, a few at a time so that memory stays small."""
    rng = np.random.default_rng(seed)
    images = len(counts)
    step = max(1, _DRAWS_AT_ONCE // images)
    for done in range(0, resamples, step):
        drawn = rng.integers(images, size=(min(step, resamples - done), images))
        times_drawn = np.array([np.bincount(row, minlength=images) for row in drawn], float)
        yield np.tensordot(times_drawn, counts, axes=1)


def _estimates(names: Sequence[str], values: np.ndarray, draws: np.ndarray) -> dict[str, Estimate]:
    tail = (1 - CONFIDENCE) / 2
    low, high = np.quantile(draws, [tail, 1 - tail], axis=0).tolist()
    return dict(zip(names, map(Estimate, values.tolist(), low, high, strict=True), strict=True))
