"""How close a set of captions is to reference captions, with intervals."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from trl_vlm_halluc.data import ImageId
from trl_vlm_halluc.errors import InputError, listed
from trl_vlm_halluc.metrics import Tally, quality
from trl_vlm_halluc.metrics.non_answers import split_answers
from trl_vlm_halluc.metrics.text import words

logger = logging.getLogger(__name__)

METRICS = ("bleu", "meteor", "bertscore", "spice")
DEFAULT_METRICS = METRICS[:3]  # SPICE needs Java


@dataclass(frozen=True)
class QualityResult:
    bleu: float | None  # one figure for all captions, and no mean over them, so it is not in the tally
    tally: Tally
    without_references: list[ImageId]  # left out
    non_answers: dict[ImageId, str]  # left out too


def score_quality(
    captions: Mapping[ImageId, str],
    references: Mapping[ImageId, Sequence[str]],
    metrics: Sequence[str] = DEFAULT_METRICS,
    bertscore_model: str = quality.BERTSCORE_MODEL,
) -> QualityResult:
    """Score the captions whose images have reference captions. Length comes too: it sways all of these."""
    if unknown := set(metrics) - set(METRICS):
        raise InputError(f"Unknown metrics: {listed(sorted(unknown))}. Choose from {listed(METRICS)}.")
    captions, non_answers = split_answers(captions)
    ids = [image_id for image_id in captions if references.get(image_id)]
    if not ids:
        raise InputError("None of these images has reference captions. Give COCO's captions or Karpathy's JSON.")
    if without := [image_id for image_id in captions if not references.get(image_id)]:
        logger.warning(f"{len(without)} images have no reference caption, and are left out: {listed(without)}.")
    texts, truths = [captions[image_id] for image_id in ids], [references[image_id] for image_id in ids]
    scorers = {
        "meteor": lambda: quality.meteor(texts, truths),
        "bertscore": lambda: quality.bertscore(texts, truths, bertscore_model),
        "spice": lambda: quality.spice(texts, truths),
    }
    values = {name: score() for name, score in scorers.items() if name in metrics}
    values["length"] = [len(words(text)) for text in texts]
    return QualityResult(
        quality.bleu(texts, truths) if "bleu" in metrics else None,
        Tally.of(ids, {name: (np.array(column), np.ones(len(ids))) for name, column in values.items()}),
        without,
        non_answers,
    )
