"""CHAIR (Rohrbach et al., 2018): how many of the objects in captions are not in their images."""

import logging
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
from tqdm import tqdm

from trl_vlm_halluc.claims.claim import Verdict
from trl_vlm_halluc.claims.listed import ObjectMatch, match_objects, ratio
from trl_vlm_halluc.claims.replies import non_answer, without_reasoning
from trl_vlm_halluc.errors import InputError, listed
from trl_vlm_halluc.objects import Vocabulary, VocabularySource, load_vocabulary
from trl_vlm_halluc.storage import StrPath

from .intervals import Estimate, Tally
from .non_answers import report_non_answers
from .text import repeated_share, words
lazy from .reference import ReferenceVocabulary

logger = logging.getLogger(__name__)

PROTOCOLS = ("default", "reference")


@dataclass(frozen=True)
class ChairResult:
    """The scores of a set of captions. `image_ids`, `captions`, `matches` and `non_answers` have one entry per caption.

    `captions` are without their reasoning. `non_answers` says why one is left out of the scores, or holds None.
    """

    protocol: str
    vocabulary: str
    image_ids: Sequence[Hashable]
    captions: Sequence[str]
    matches: list[ObjectMatch]
    unknown_labels: dict[str, int]
    tally: Tally
    non_answers: list[str | None]

    @property
    def scores(self) -> dict[str, float]:
        """chair_s, chair_i, precision, recall, f1, length (words) and repetition, pooled over the captions."""
        return self.tally.scores()

    @property
    def unsure_mentions(self) -> int:
        """The mentions of objects that the labels leave in doubt, which no score counts."""
        return sum(match.count(Verdict.UNSURE) for match in self.matches)

    def intervals(self) -> dict[str, Estimate]:
        return self.tally.intervals()

    def per_class(self) -> dict[str, dict[str, float]]:
        """For each class, the captions in which it is true, invented and missed. The most invented come first."""
        scored = [match for match, reason in zip(self.matches, self.non_answers, strict=True) if not reason]
        true = Counter(chain.from_iterable(match.true for match in scored))
        invented = Counter(chain.from_iterable(match.invented for match in scored))
        missed = Counter(chain.from_iterable(match.missed for match in scored))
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
        """One JSON-ready row for each caption: its scores and the span of every mention, or why it has none."""
        rows = zip(self.image_ids, self.captions, self.matches, self.non_answers, strict=True)
        return [
            {"image_id": image_id, "caption": caption, "protocol": self.protocol}
            | ({"non_answer": reason} if reason else _caption_scores(caption, match))
            for image_id, caption, match, reason in rows
        ]

    def summary(self) -> dict[str, Any]:
        """What `score chair --json` prints."""
        return {
            "protocol": self.protocol,
            "vocabulary": self.vocabulary,
            "captions": self.non_answers.count(None),
            "non_answers": dict(Counter(filter(None, self.non_answers))),
            "unsure_mentions": self.unsure_mentions,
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
    return ReferenceVocabulary(synonyms)


def score_chair(
    captions: Sequence[str],
    objects: Sequence[Iterable[str]],
    image_ids: Sequence[Hashable] | None = None,
    *,
    uncertain: Sequence[Iterable[str] | None] | None = None,
    names: Sequence[Hashable] | None = None,
    protocol: str = "default",
    vocabulary: VocabularySource = None,
    synonyms: StrPath | None = None,
) -> ChairResult:
    """Score each caption against the objects of its image. Non-answers are counted apart, and left out.

    Captions that share an image id are resampled together. Without ids, each caption has an image of its own.
    `uncertain` holds each image's doubted labels: naming one is neither true nor invented. `names` stand for the
    ids in rows and messages, where the user knows the images by others.
    """
    result = _score(captions, objects, uncertain, image_ids, load_protocol(protocol, vocabulary, synonyms))
    if names is not None:
        result = replace(result, image_ids=names)
    report_non_answers(result.image_ids, result.non_answers)
    if result.unknown_labels:
        logger.warning(
            "Labels outside the vocabulary %s are not scored: %s.", result.vocabulary, listed(result.unknown_labels)
        )
    return result


def chair_scores(
    captions: Sequence[str],
    objects: Sequence[Iterable[str]],
    vocabulary: VocabularySource = None,
    uncertain: Sequence[Iterable[str] | None] | None = None,
) -> dict[str, float]:
    """The pooled scores of the default protocol alone, and `non_answer_ratio`, for logging.

    A log must go on where there are only non-answers, so they then get the worst scores.
    """
    result = _score(captions, objects, uncertain, None, load_vocabulary(vocabulary))
    answers = result.non_answers.count(None)
    worst = {} if answers else {"chair_s": 1.0, "chair_i": 1.0}
    return result.scores | worst | {"non_answer_ratio": 1 - answers / len(captions)}


def _score(
    captions: Sequence[str],
    objects: Sequence[Iterable[str]],
    uncertain: Sequence[Iterable[str] | None] | None,
    image_ids: Sequence[Hashable] | None,
    finder: Vocabulary,
) -> ChairResult:
    image_ids = range(len(captions)) if image_ids is None else image_ids
    uncertain = [None] * len(objects) if uncertain is None else uncertain
    _check(captions, objects, uncertain, image_ids)
    labels = [[row] if isinstance(row, str) else list(row) for row in objects]
    texts, matches, reasons, scored_ids, rows = [], [], [], [], []
    progress = tqdm(captions, "Scoring", unit="caption", delay=2, leave=False, disable=None)
    for caption, there, doubted, image_id in zip(progress, labels, uncertain, image_ids, strict=True):
        text, reason = without_reasoning(caption) or "", non_answer(caption)
        match = match_objects("" if reason else text, there, finder, doubted)
        texts.append(text)
        matches.append(match)
        reasons.append(reason)
        if not reason:
            tokens = words(text)
            scored_ids.append(image_id)
            rows.append((
                match.count(Verdict.TRUE), match.count(Verdict.FALSE),
                len(match.true), len(match.invented), len(match.missed), len(tokens), repeated_share(tokens),
            ))  # fmt: skip
    true_mentions, invented_mentions, true, invented, missed, length, repetition = np.reshape(rows, (-1, 7)).T
    one = np.ones(len(rows))
    ratios = {
        "chair_s": (invented > 0, one),
        "chair_i": (invented_mentions, true_mentions + invented_mentions),
        "precision": (true, true + invented),
        "recall": (true, true + missed),
        "f1": (2 * true, 2 * true + invented + missed),
        "length": (length, one),
        "repetition": (repetition, one),
    }
    label_counts = Counter(chain.from_iterable(labels)).most_common()
    unknown = {label: count for label, count in label_counts if finder.canonical(label) is None}
    tally = Tally.of(scored_ids, ratios)
    return ChairResult(finder.protocol, finder.name, image_ids, texts, matches, unknown, tally, reasons)


def _caption_scores(caption: str, match: ObjectMatch) -> dict[str, Any]:
    return {
        "chair_s": float(bool(match.invented)),
        "chair_i": match.chair_i,
        "precision": match.precision,
        "recall": match.recall,
        "f1": match.f1,
        "length": len(words(caption)),
        "true": sorted(match.true),
        "invented": sorted(match.invented),
        "unsure": sorted(match.unsure),
        "missed": sorted(match.missed),
        "mentions": [mention._asdict() for mention in match.mentions],
    }


def _check(
    captions: Sequence[str], objects: Sequence[object], uncertain: Sequence[object], image_ids: Sequence[Hashable]
) -> None:
    if isinstance(captions, str) or not len(captions):
        raise InputError("There are no captions to score. Give a list of them.")
    if not len(captions) == len(objects) == len(image_ids):
        raise InputError(
            f"Each caption needs its objects: got {len(captions)} captions, {len(objects)} lists of objects "
            f"and {len(image_ids)} image ids."
        )
    if len(uncertain) != len(captions):
        raise InputError(f"Got {len(captions)} captions, but {len(uncertain)} lists of uncertain objects.")
    if not_text := [key for key, caption in zip(image_ids, captions, strict=True) if not isinstance(caption, str)]:
        raise InputError(f"The captions of these images are not text: {listed(not_text)}.")
