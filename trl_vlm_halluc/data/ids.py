"""Image ids, and telling which image a number or a file name means."""

import hashlib
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from trl_vlm_halluc.errors import InputError, listed

ImageId = int | str

HASHED_IDS_FROM = 10**14
IMAGE_SUFFIXES = frozenset(
    ".avif .bmp .gif .heic .heif .hif .jfif .jp2 .jpe .jpeg .jpg .mpo .pgm .png .ppm .tif .tiff .webp".split()  # noqa: SIM905
)
_COCO_STEM = re.compile(r"(?:COCO_[a-z]+\d{4}_)?(\d{12})", re.IGNORECASE | re.ASCII)
_WHOLE_NUMBER = re.compile(r"(\d{1,18})(?:\.0+)?", re.ASCII)  # pandas saves 42 as 42.0 in a column with gaps


class NotAnId(InputError):
    """For a reader to add which file the value is in."""


def normalize_id(value: object) -> ImageId:
    """One spelling for an id: 42 for "42" and 42.0, and paths with forward slashes and composed accents."""
    if type(value) is int:
        return value
    if isinstance(value, bool) or not isinstance(value, str | float) or not str(value).strip():
        raise NotAnId(f"{value!r:.80} is not an id: expected a number or a file name")
    text = str(value).strip()
    if number := _WHOLE_NUMBER.fullmatch(text):
        return int(number[1])
    return normalize_path(text)


def normalize_path(path: str) -> str:
    return unicodedata.normalize("NFC", path).replace("\\", "/").removeprefix("./")


def without_suffix(path: str) -> str:
    stem, dot, suffix = path.rpartition(".")
    return stem if (dot + suffix).lower() in IMAGE_SUFFIXES else path


def coco_number(path: str) -> int | None:
    """The id in a name such as COCO_val2014_000000391895.jpg or 000000391895.jpg."""
    match = _COCO_STEM.fullmatch(without_suffix(path).rpartition("/")[2])
    return int(match[1]) if match else None


def ids_from_names(paths: Sequence[str]) -> list[ImageId]:
    """The ids of photos that no annotations name: a COCO-style number that no other photo has, else the path."""
    numbers = [coco_number(path) for path in paths]
    counts = Counter(numbers)
    return [
        number if number is not None and counts[number] == 1 else path
        for number, path in zip(numbers, paths, strict=True)
    ]


def whole_number(image_id: ImageId) -> int:
    """COCO readers need integer ids. A hash of the path stays put when photos are added, and meets no COCO id.

    With 15 digits, spreadsheets and JavaScript keep it exact.
    """
    if isinstance(image_id, int):
        return image_id
    digest = hashlib.sha256(image_id.encode()).digest()
    return HASHED_IDS_FROM + int.from_bytes(digest[:8]) % (9 * HASHED_IDS_FROM)


def repeated(ids: Iterable[ImageId]) -> list[ImageId]:
    return [key for key, count in Counter(ids).items() if count > 1]


def require_unique(ids: Iterable[ImageId], where: object, what: str = "image ids") -> None:
    if duplicates := repeated(ids):
        raise InputError(f"{where} has duplicate {what}: {listed(duplicates)}.")


class ImageIndex:
    """Known images, given as id -> file name (or None), to be looked up by either."""

    def __init__(self, file_names: Mapping[ImageId, str | None]) -> None:
        self._file_names = file_names

    def resolve(self, keys: Sequence[ImageId]) -> list[ImageId | None]:
        """The id that each key of one file means, or None where it means no image or several."""
        found = [key if key in self._file_names else self.by_name(str(key)) for key in keys]
        # Numbers that are not all ids come from file names, even those that happen to be another image's id.
        if any(isinstance(key, int) and key not in self._file_names for key in keys):
            named = [self.by_name(str(key)) for key in keys]
            return named if None not in named else found
        return found

    def by_name(self, path: str) -> ImageId | None:
        """The one image with this file name. Either side may lack the leading folders or the suffix."""
        folders, leaf = _split(path)
        ranked = defaultdict(list)
        for image_id, known in self._by_leaf.get(leaf, ()):
            known_folders = _split(known)[0]
            if all(a == b for a, b in zip(reversed(folders), reversed(known_folders), strict=False)):
                same_name = known.rpartition("/")[2] == path.rpartition("/")[2]
                ranked[known == path, min(len(folders), len(known_folders)), same_name].append(image_id)
        best = ranked[max(ranked)] if ranked else []
        return best[0] if len(best) == 1 else None

    @cached_property
    def _by_leaf(self) -> dict[ImageId, list[tuple[ImageId, str]]]:
        index = defaultdict(list)
        for image_id, file_name in self._file_names.items():
            name = file_name or str(image_id)
            index[_split(name)[1]].append((image_id, name))
        return index


def _split(path: str) -> tuple[list[str], ImageId]:
    """A path's folders, and the part of its last name that stays the same from one copy of a photo to another."""
    *folders, stem = without_suffix(path).split("/")
    number = _COCO_STEM.fullmatch(stem) or _WHOLE_NUMBER.fullmatch(stem)
    return folders, int(number[1]) if number else stem
