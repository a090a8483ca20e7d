"""A claim, the verdicts that it can get, and what finds and judges claims."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple, Protocol


class Kind(StrEnum):
    OBJECT = "object"
    COLOUR = "colour"
    COUNT = "count"
    ATTRIBUTE = "attribute"
    ACTION = "action"
    POSITION = "position"
    TEXT = "text"


class Verdict(StrEnum):
    TRUE = "true"
    FALSE = "false"
    UNSURE = "unsure"


@dataclass(frozen=True, slots=True)
class Claim:
    """What `caption[start:end]` says about the photo. A claim that is made twice has the same statement twice."""

    start: int
    end: int
    kind: Kind
    statement: str  # one sentence that stands alone
    subject: str = ""  # the thing that it is about, such as "teddy bear"
    anchor: int | None = None  # where the word starts that a fix removes, with all that hangs on it


class Extractor(Protocol):
    name: str

    def extract(self, captions: Iterable[str]) -> Iterator[list[Claim] | None]:
        """Yield each caption's claims, in order, or None for one that could not be read."""
        ...


class PhotoClaims(NamedTuple):
    """A photo and the distinct claims of all its captions."""

    image: Any  # whatever `vision.open_image` takes
    image_id: int | str
    claims: Sequence[Claim]


class Verifier(Protocol):
    name: str

    def verify(self, photos: Iterable[PhotoClaims]) -> Iterator[Sequence[float | None]]:
        """Yield, for each photo in order, the probability that each claim is false, or None where it cannot tell."""
        ...
