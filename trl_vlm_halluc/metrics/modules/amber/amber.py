"""AMBER as an `evaluate` module."""

from collections import Counter
from typing import Any

import datasets

from trl_vlm_halluc.errors import InputError, listed
from trl_vlm_halluc.metrics import score_amber
from trl_vlm_halluc.metrics.modules import base


class Amber(base.CheckedMetric):
    summary = "AMBER: CHAIR, Cover, Hal and Cog of descriptions, and the scores of yes-or-no answers by dimension."
    citation = (
        "Wang et al., An LLM-free Multi-dimensional Benchmark for MLLMs Hallucination Evaluation, arXiv:2311.07397"
    )
    inputs = "predictions: responses. references: their ids in AMBER. Options: data, partial."
    references_feature = datasets.Value("string")

    def as_reference(self, value: Any) -> str:
        return str(value)

    def _compute(self, predictions: list[str], references: list[str], **options: Any) -> dict[str, Any]:
        ids = [int(key) if key.isdecimal() else key for key in references]
        if repeated := [key for key, count in Counter(ids).items() if count > 1]:
            raise InputError(f"references has duplicate ids: {listed(repeated)}.")
        return score_amber(dict(zip(ids, predictions, strict=True)), **options).summary()
