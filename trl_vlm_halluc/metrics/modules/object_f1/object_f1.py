"""Object precision, recall and F1 as an `evaluate` module."""

from typing import Any

from trl_vlm_halluc.metrics import score_chair
from trl_vlm_halluc.metrics.modules import base


class ObjectF1(base.CheckedMetric):
    summary = "Precision, recall and F1 of the distinct objects that captions name, against those in their images."
    inputs = (
        "predictions: captions. references: each image's objects. "
        "Options: uncertain, protocol, vocabulary, synonyms, image_ids."
    )

    def _compute(self, predictions: list[str], references: list[list[str]], **options: Any) -> dict[str, Any]:
        result = score_chair(predictions, references, **options)
        return {**result.summary(), "f1_per_caption": [match.f1 for match in result.matches]}
