"""What the `evaluate` modules share."""

from typing import Any

import datasets
import evaluate

from trl_vlm_halluc.errors import InputError, listed


class CheckedMetric(evaluate.Metric):
    """`evaluate` checks the first row alone, and casts the rest: a string to its letters, a number to a caption."""

    references_feature: Any = datasets.List(datasets.Value("string"))
    summary = citation = inputs = ""

    def _info(self) -> evaluate.MetricInfo:
        features = {"predictions": datasets.Value("string"), "references": self.references_feature}
        return evaluate.MetricInfo(
            description=self.summary,
            citation=self.citation,
            inputs_description=self.inputs,
            features=datasets.Features(features),
        )

    def as_reference(self, value: Any) -> Any:
        """A list of objects. A bare string is one object."""
        if value is None:
            raise InputError("A reference is None. Give [] for an image with no objects.")
        return [value] if isinstance(value, str) else list(value)

    def add_batch(self, *, predictions: Any = None, references: Any = None, **kwargs: Any) -> None:
        """Add predictions and their references."""
        if isinstance(predictions, str) or isinstance(references, str):
            raise InputError("predictions and references must be lists, with one entry for each example.")
        if not_text := [index for index, text in enumerate(predictions) if not isinstance(text, str)]:
            raise InputError(f"The predictions at these positions are not text: {listed(not_text)}.")
        super().add_batch(predictions=predictions, references=list(map(self.as_reference, references)), **kwargs)

    def add(self, *, prediction: Any = None, reference: Any = None, **kwargs: Any) -> None:
        """Add one prediction and its reference."""
        self.add_batch(
            predictions=[kwargs.pop("predictions", prediction)], references=[kwargs.pop("references", reference)]
        )
