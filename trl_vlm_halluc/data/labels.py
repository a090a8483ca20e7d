"""What an annotation file says about one image, in the file's own words."""

import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from trl_vlm_halluc.data.ids import ImageId


class Box(NamedTuple):
    label: str
    x: float
    y: float
    width: float
    height: float

    @classmethod
    def checked(cls, label: str, numbers: Iterable[Any]) -> Box:
        given = list(numbers)
        with suppress(TypeError, ValueError, OverflowError):
            values = list(map(float, given))
            if len(values) == 4 and math.isfinite(sum(values)):
                return cls(label, *values)
        raise ValueError(f"a box of '{label}' is {given}, not four finite numbers")


@dataclass(slots=True)
class ImageLabels:
    image_id: ImageId
    file_name: str | None = None
    labels: list[str] | None = None  # None where the file holds only captions; [] where the image shows nothing
    uncertain_labels: list[str] | None = None  # None unless a detector made the labels
    boxes: list[Box] | None = None
    size: tuple[float, float] | None = None  # the width and height that `boxes` refer to
    references: list[str] = field(default_factory=list)
    detector_classes: tuple[str, ...] | None = None  # all that the detector could have found
