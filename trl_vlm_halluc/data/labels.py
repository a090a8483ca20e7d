"""What an annotation file says about one image, in the file's own words."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from trl_vlm_halluc.data.ids import ImageId, NotAnId
from trl_vlm_halluc.errors import InputError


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

    @classmethod
    def around(cls, label: str, xs: Sequence[float], ys: Sequence[float]) -> Box:
        if not math.isfinite(sum(xs) + sum(ys)):
            raise ValueError(f"a shape of '{label}' has a coordinate that is not a finite number")
        return cls(label, min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys))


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
    # Only where labels are partial: those checked and not found. Nothing is known of any other class.
    absent_labels: list[str] | None = None


@contextmanager
def naming_faults(path: object) -> Iterator[None]:
    """Turn what goes wrong with a file's records into an error that names the file."""
    try:
        yield
    except NotAnId as error:
        raise InputError(f"{path}: {error}.") from None
    except InputError:
        raise
    except KeyError as error:
        raise InputError(f"{path} has a record without the field {error}.") from error
    except (TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{path} has a malformed record: {error}.") from error
