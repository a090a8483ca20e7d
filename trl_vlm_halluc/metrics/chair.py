"""CHAIR (Rohrbach et al., 2018): how many of the objects in captions are not in their images."""

import logging
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from tqdm import tqdm

from trl_vlm_halluc.errors import InputError, listed
from trl_vlm_halluc.objects import Vocabulary, VocabularySource, load_vocabulary
from trl_vlm_halluc.storage import StrPath

from .intervals import Estimate, Tally
from .matching import ObjectMatch, match_objects, ratio
from .text import repeated_share, words

logger = logging.getLogger(__name__)

PROTOCOLS = ("default", "reference")


@dataclass(frozen=True)
class ChairResult:
    """The scores of a set of captions. `image_ids`, `captions` and `matches` have one entry per caption."""

    protocol: str
    vocabulary: str
    image_ids: Sequence[Hashable]
    captions: Sequence[str]
    matches: list[ObjectMatch]
    unknown_labels: dict[str, int]
    tally: Tally

    @property
    def scores(self) -> dict[str, float]:
        """chair_s, chair_i, precision, recall, f1, length (words) and repetition, pooled over the captions."""
        return self.tally.scores()

    def intervals(self) -> dict[str, Estimate]:
        return self.tally.intervals()

    def per_class(self) -> dict[str, dict[str, float]]:
        """For each class, the captions in which it is true, invented and missed. The most invented come first."""
        true = Counter(chain.from_iterable(match.true for match in self.matches))
        invented = Counter(chain.from_iterable(match.invented for match in self.matches))
        missed = Counter(chain.from_iterable(match.missed for match in self.matches))
        return {
            name: {
                "true": true[name],
                "invented": invented[name],
                "missed": missed[name],
                "precision": ratio(true[name], true[name] + invented[name]),
                "recall": ratio(true[name], true[name] + missed[name]),
                "f1": ratio(2 * true[name], 2 * true[name] + invented[name] + missed[name]),
            }
            for name in sorted({*true, *invented, *missed}, key=lambda name: (-invented[name], name))
        }

    def per_caption(self) -> list[dict[str, Any]]:
        """One JSON-ready row for each caption, with its scores and the span of every mention."""
        return [
            {
                "image_id": image_id,
                "caption": caption,
                "protocol": self.protocol,
                "chair_s": float(bool(match.invented)),
                "chair_i": ratio(_invented_mentions(match), len(match.mentions)),
                "precision": match.precision,
                "recall": match.recall,
                "f1": match.f1,
                "length": len(words(caption)),
                "true": sorted(match.true),
                "invented": sorted(match.invented),
                "missed": sorted(match.missed),
                "mentions": [mention._asdict() for mention in match.mentions],
            }
            for image_id, caption, match in zip(self.image_ids, self.captions, self.matches, strict=True)
        ]

    def summary(self) -> dict[str, Any]:
        """What `score chair --json` prints."""
        return {
            "protocol": self.protocol,
            "vocabulary": self.vocabulary,
            "captions": len(self.captions),
            **self.tally.summary(),
            "unknown_labels": self.unknown_labels,
            "per_class": self.per_class(),
        }


def load_protocol(
    protocol: str = "default", vocabulary: VocabularySource = None, synonyms: StrPath | None = None
) -> Vocabulary:
    """The vocabulary that reads text as a protocol does. Give it to whatever derives objects from reference captions.

    `synonyms` is the published word list, which is downloaded if it is not given.
    """
    if protocol not in PROTOCOLS:
        raise InputError(f"Unknown CHAIR protocol {protocol!r}. Choose from: {listed(PROTOCOLS)}.")
    if protocol == "default":
        if synonyms is not None:
            raise InputError("--synonyms is for --protocol reference. The default protocol takes --vocabulary.")
        return load_vocabulary(vocabulary)
    if load_vocabulary(vocabulary).name != "coco":
        raise InputError("The reference protocol knows only COCO's classes. Use the default one with --vocabulary.")
    from .reference import ReferenceVocabulary

    return ReferenceVocabulary(synonyms)


def score_chair(
    captions: Sequence[str],
    objects: Sequence[Iterable[str]],
    image_ids: Sequence[Hashable] | None = None,
    *,
    protocol: str = "default",
    vocabulary: VocabularySource = None,
    synonyms: StrPath | None = None,
) -> ChairResult:
    """Score each caption against the objects of its image.

    Captions that share an image id are resampled together. Without ids, each caption has an image of its own.
    """
    result = _score(captions, objects, image_ids, load_protocol(protocol, vocabulary, synonyms))
    if result.unknown_labels:
        logger.warning(
            "Labels outside the vocabulary %s are not scored: %s.", result.vocabulary, listed(result.unknown_labels)
        )
    return result


def chair_scores(
    captions: Sequence[str], objects: Sequence[Iterable[str]], vocabulary: VocabularySource = None
) -> dict[str, float]:
    """The pooled scores of the default protocol alone, for logging."""
    return _score(captions, objects, None, load_vocabulary(vocabulary)).scores


def _score(
    captions: Sequence[str],
    objects: Sequence[Iterable[str]],
    image_ids: Sequence[Hashable] | None,
    finder: Vocabulary,
) -> ChairResult:
    image_ids = range(len(captions)) if image_ids is None else image_ids
    _check(captions, objects, image_ids)
    labels = [[row] if isinstance(row, str) else list(row) for row in objects]
    matches, rows = [], []
    progress = tqdm(captions, "Scoring", unit="caption", delay=2, leave=False, disable=None)
    for caption, there in zip(progress, labels, strict=True):
        match, tokens = match_objects(caption, there, finder), words(caption)
        matches.append(match)
        rows.append((
            len(match.mentions), _invented_mentions(match), len(match.true), len(match.invented), len(match.missed),
            len(tokens), repeated_share(tokens),
        ))  # fmt: skip
    mentions, invented_mentions, true, invented, missed, length, repetition = np.array(rows, float).T
    one = np.ones(len(rows))
    ratios = {
        "chair_s": (invented > 0, one),
        "chair_i": (invented_mentions, mentions),
        "precision": (true, true + invented),
        "recall": (true, true + missed),
        "f1": (2 * true, 2 * true + invented + missed),
        "length": (length, one),
        "repetition": (repetition, one),
    }
    label_counts = Counter(chain.from_iterable(labels)).most_common()
    unknown = {label: count for label, count in label_counts if finder.canonical(label) is None}
    return ChairResult(finder.protocol, finder.name, image_ids, captions, matches, unknown, Tally.of(image_ids, ratios))


def _invented_mentions(match: ObjectMatch) -> int:
    return sum(mention.name in match.invented for mention in match.mentions) if match.invented else 0


def _check(captions: Sequence[str], objects: Sequence[Iterable[str]], image_ids: Sequence[Hashable]) -> None:
    if isinstance(captions, str) or not len(captions):
        raise InputError("There are no captions to score. Give a list of them.")
    if not len(captions) == len(objects) == len(image_ids):
        raise InputError(
            f"Each caption needs its objects: got {len(captions)} captions, {len(objects)} lists of objects "
            f"and {len(image_ids)} image ids."
        )
    if not_text := [key for key, caption in zip(image_ids, captions, strict=True) if not isinstance(caption, str)]:
        raise InputError(f"The captions of these images are not text: {listed(not_text)}.")
