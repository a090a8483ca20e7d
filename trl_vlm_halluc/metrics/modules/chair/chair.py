"""CHAIR as an `evaluate` module."""

from typing import Any

from trl_vlm_halluc.metrics import score_chair
from trl_vlm_halluc.metrics.modules import base


class Chair(base.CheckedMetric):
    summary = "CHAIR: the share of captions, and of object mentions, that name an object which is not in the image."
    citation = "Rohrbach et al., Object Hallucination in Image Captioning, EMNLP 2018, arXiv:1809.02156"
    inputs = (
        "predictions: captions. references: each image's objects. "
        "Options: uncertain, protocol, vocabulary, synonyms, image_ids."
    )

    def _compute(self, predictions: list[str], references: list[list[str]], **options: Any) -> dict[str, Any]:
        return score_chair(predictions, references, **options).summary()
