"""POPE (Li et al., 2023): yes-or-no questions about objects that are, or are not, in an image."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from trl_vlm_halluc.errors import InputError, listed

from .answers import parse_answer, parse_label
from .intervals import Estimate, Tally, estimates_json, mean_intervals


@dataclass(frozen=True)
class PopeResult:
    """The scores of a set of answers. `parsed` holds "yes", "no" or None for each."""

    parsed: list[str | None]
    tally: Tally
    set_aside: int = 0  # answers in a file that no question asked for

    @property
    def scores(self) -> dict[str, float]:
        """accuracy, precision, recall, f1, yes_ratio and unparsed_ratio, and the count `unparsed`."""
        return {**self.tally.scores(), "unparsed": self.parsed.count(None)}

    def intervals(self) -> dict[str, Estimate]:
        return self.tally.intervals()

    def summary(self) -> dict[str, Any]:
        """What `score pope --json` prints."""
        return {"questions": len(self.parsed), "set_aside": self.set_aside, **self.tally.summary(), **self.scores}


@dataclass(frozen=True)
class PopeSettings:
    """The scores of several settings, and their mean, which is the figure that papers give."""

    settings: dict[str, PopeResult]
    set_aside: int = 0  # answers that belong to none of them

    def mean(self) -> dict[str, Estimate]:
        return mean_intervals([result.tally for result in self.settings.values()])

    def summary(self) -> dict[str, Any]:
        """What `score pope --json` prints."""
        settings = {name: result.summary() for name, result in self.settings.items()}
        return {"settings": settings, "mean": estimates_json(self.mean()), "set_aside": self.set_aside}


def score_pope(
    answers: Sequence[str],
    labels: Sequence[str | int],
    image_ids: Sequence[Hashable] | None = None,
    questions: Sequence[str] | None = None,
) -> PopeResult:
    """Score free-text answers against labels ("yes" or "no"). The questions help to read indirect answers.

    An unparsed answer counts as the wrong one, so that declining to answer never raises a score. Questions that share
    an image id are resampled together.
    """
    if isinstance(answers, str) or not len(answers):
        raise InputError("There are no answers to score. Give a list of them.")
    image_ids = range(len(answers)) if image_ids is None else image_ids
    questions = [""] * len(answers) if questions is None else questions
    for what, column in (("labels", labels), ("image ids", image_ids), ("questions", questions)):
        if len(column) != len(answers):
            raise InputError(f"Got {len(answers)} answers, but {len(column)} {what}.")
    if not_text := [index for index, answer in enumerate(answers) if not isinstance(answer, str)]:
        raise InputError(f"The answers at these positions are not text: {listed(not_text)}.")
    if unknown := sorted({str(label) for label in labels if parse_label(label) is None}):
        raise InputError(f"A label must be yes or no, not {listed(map(repr, unknown))}.")

    parsed = [parse_answer(answer, question) for answer, question in zip(answers, questions, strict=True)]
    present = np.array([parse_label(label) == "yes" for label in labels])
    yes, no = np.array([(answer == "yes", answer == "no") for answer in parsed]).T
    hit, false_alarm, one = 1.0 * (present & yes), 1.0 * (~present & ~no), np.ones(len(parsed))
    ratios = {
        "accuracy": (np.where(present, yes, no), one),
        "precision": (hit, hit + false_alarm),
        "recall": (hit, present),
        "f1": (2 * hit, hit + false_alarm + present),
        "yes_ratio": (yes, one),
        "unparsed_ratio": (~yes & ~no, one),
    }
    return PopeResult(parsed, Tally.of(image_ids, ratios))
