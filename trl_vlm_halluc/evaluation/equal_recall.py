"""CHAIR at equal recall. Saying less lowers CHAIR, so the captions that say more are cut short until they say as much.

A cut at 2.25 keeps two sentences of every caption, and the third with a weight of 0.25. That is what cutting a random
quarter of the captions one sentence later gives on average, so recall can be matched exactly and with no seed.
"""

import re
from bisect import bisect_left
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from trl_vlm_halluc.claims.sentences import whole_sentences
from trl_vlm_halluc.metrics import Tally
from trl_vlm_halluc.metrics.text import words

_NAMES = ("chair_s", "chair_i", "recall", "length")
_MAY_START = re.compile(r"[.!?…。！？\n][\W_]*+[^\W_]")  # up to the first letter of what may be a new sentence


@dataclass(frozen=True)
class Curve:
    """What each sentence of each caption adds to the scores."""

    image_ids: list[str]  # [sentences]
    places: np.ndarray  # [sentences]: 0 for a caption's first
    counts: np.ndarray  # [sentences, scores, 2], as in a tally

    @classmethod
    def of(cls, captions: Iterable[Mapping[str, Any]]) -> Curve:
        """From rows as `ChairResult.per_caption` gives them."""
        rows = [(str(own["image_id"]), *row) for own in captions for row in enumerate(_sentence_counts(own))]
        image_ids, places, counts = zip(*rows, strict=True)
        return cls(list(image_ids), np.array(places), np.reshape(counts, (len(rows), len(_NAMES), 2)))

    @cached_property
    def points(self) -> list[dict[str, float]]:
        """The scores with one sentence of each caption, with two, and so on until all are whole."""
        added = np.zeros((self.places.max() + 1, len(_NAMES), 2))
        np.add.at(added, self.places, self.counts)
        totals = enumerate(added.cumsum(0), 1)
        return [{"sentences": kept, **Tally(_NAMES, ("",), sums[None]).scores()} for kept, sums in totals]

    def reaches(self, recall: float) -> bool:
        return self.points[0]["recall"] <= recall <= self.points[-1]["recall"]

    def at(self, recall: float) -> Tally:
        """The scores at the latest cut with this recall, so captions that have it when whole are left whole."""
        longer = next((point for point in self.points if point["recall"] > recall), None)
        weights = np.ones(len(self.places))
        if longer:
            kept = int(longer["sentences"]) - 1
            shorter = self.points[kept - 1]["recall"]
            weights = np.clip(kept + (recall - shorter) / (longer["recall"] - shorter) - self.places, 0, 1)
        counts = (self.counts * weights[:, None, None]).transpose(1, 2, 0)
        return Tally.of(self.image_ids, {name: (own[0], own[1]) for name, own in zip(_NAMES, counts, strict=True)})


def at_equal_recall(curves: Mapping[str, Curve]) -> dict[str, Tally]:
    """The scores at the highest recall that the most systems reach. Empty if no two reach the same."""
    recalls = [curve.points[-1]["recall"] for curve in curves.values()]
    systems, recall = max((sum(curve.reaches(recall) for curve in curves.values()), recall) for recall in recalls)
    return {name: curve.at(recall) for name, curve in curves.items() if systems > 1 and curve.reaches(recall)}


def _sentence_counts(row: Mapping[str, Any]) -> list[list[int]]:
    """The numerator and denominator of each score, for each sentence. The caption's own stand with its first."""
    caption, ends = row["caption"], _sentence_ends(row["caption"])
    counts = [[0, 0, 0, 0, 0, 0, len(words(caption[start:end])), 0] for start, end in pairwise([0, *ends])]
    counts[0][1] = counts[0][7] = 1
    counts[0][5] = len(row["true"]) + len(row["missed"])
    found, has_invented = set(), False
    for mention in row["mentions"]:
        own, name = counts[bisect_left(ends, mention["end"], hi=len(ends) - 1)], mention["name"]
        if name in row["invented"]:
            own[0] += not has_invented
            own[2] += 1
            own[3] += 1
            has_invented = True
        elif name in row["true"]:
            own[3] += 1
            own[4] += name not in found
            found.add(name)
    return counts


def _sentence_ends(text: str) -> list[int]:
    """The last is the end of the text, with a full stop or without."""
    ends = [0]
    for start in _MAY_START.finditer(text):
        if sentence := whole_sentences(text[ends[-1] : start.end()]):
            ends.append(ends[-1] + len(sentence))
    return [*ends[1:], len(text)]
