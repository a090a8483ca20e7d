"""POPE as an `evaluate` module."""

from typing import Any

import datasets

from trl_vlm_halluc.metrics import score_pope
from trl_vlm_halluc.metrics.modules import base


class Pope(base.CheckedMetric):
    summary = "POPE: accuracy, precision, recall, F1 and yes-ratio of answers to 'Is there a ... in the image?'."
    citation = (
        "Li et al., Evaluating Object Hallucination in Large Vision-Language Models, EMNLP 2023, arXiv:2305.10355"
    )
    inputs = "predictions: answers, in free text. references: 'yes' or 'no'. Options: questions, image_ids."
    references_feature = datasets.Value("string")

    def as_reference(self, value: Any) -> str:
        return str(value)

    def _compute(self, predictions: list[str], references: list[str], **options: Any) -> dict[str, Any]:
        return score_pope(predictions, references, **options).summary()
