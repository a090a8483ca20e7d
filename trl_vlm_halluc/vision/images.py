"""Any picture as upright RGB, and a digest of what it shows."""

import hashlib
import importlib.util
import io
import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import ContextDecorator, contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import xxhash
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from trl_vlm_halluc.errors import InputError, needs_extra
from trl_vlm_halluc.storage import StrPath
from trl_vlm_halluc.vision.perceptual_hash import perceptual_hash

ImageSource = StrPath | bytes | Image.Image | np.ndarray | Mapping[str, Any]

MAX_PIXELS = 250 * 10**6
MAX_BYTES = 2 * 10**9
_PILLOWS_DEFAULT = 2**30 // 12

HEIC_SUFFIXES = frozenset({".heic", ".heif", ".hif"})
_READS_HEIC = importlib.util.find_spec("pillow_heif") is not None
if _READS_HEIC:
    importlib.import_module("pillow_heif").register_heif_opener()


class _RaisedLimit(ContextDecorator):
    """Pillow's default warns of a 108-megapixel phone photo and refuses a 200-megapixel one. A program's own stays.

    The limit is one for the process, so it is raised only while one of our threads is within.
    """

    def __init__(self) -> None:
        self.lock, self.within, self.is_raised = threading.Lock(), 0, False

    def __enter__(self) -> None:
        with self.lock:
            self.within += 1
            if Image.MAX_IMAGE_PIXELS == _PILLOWS_DEFAULT:
                Image.MAX_IMAGE_PIXELS, self.is_raised = MAX_PIXELS, True

    def __exit__(self, *error: object) -> None:
        with self.lock:
            self.within -= 1
            if self.is_raised and not self.within:
                Image.MAX_IMAGE_PIXELS, self.is_raised = _PILLOWS_DEFAULT, False


allowing_large_photos = _RaisedLimit()


class Picture(NamedTuple):
    """A decoded picture, and what had to be done to it."""

    image: Image.Image
    orientation: int  # the EXIF orientation that was applied
    plain: bool  # whether Pillow's own `convert("RGB")` gives the same pixels


class Summary(NamedTuple):
    """What there is to know of a `Picture` without its pixels."""

    digest: str
    perceptual_hash: str | None
    size: tuple[int, int]
    orientation: int
    plain: bool


# By a hash of the file's bytes, which takes a small part of the time of decoding and, unlike a date, cannot be stale.
_summaries: dict[bytes, Summary] = {}


def open_image(source: ImageSource) -> Image.Image:
    """The picture as a viewer shows it: upright, 8-bit RGB, on white where it is transparent.

    `source` is a path, a file's bytes, a PIL image, an RGB array or the `{"path", "bytes"}` of `datasets`.
    """
    return _read(source).image


def image_digest(source: ImageSource) -> str:
    """A hash of the pixels of `open_image(source)`: the same for a file, a renamed copy and the decoded image."""
    return summarize(source).digest


def summarize(source: ImageSource) -> Summary:
    """A file is decoded for this only once in a process, however many steps ask."""
    key = _bytes_hash(_unwrapped(source))
    if key in _summaries:
        return _summaries[key]
    image, orientation, plain = _read(source)
    summary = Summary(_pixel_digest(image), perceptual_hash(image), image.size, orientation, plain)
    if key:
        _summaries[key] = summary
    return summary


def _bytes_hash(source: StrPath | bytes | Image.Image) -> bytes | None:
    if isinstance(source, Image.Image):
        return None
    with _explained(source), _opened(source) as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).digest()  # type: ignore[call-overload]


@allowing_large_photos
def _pixel_digest(image: Image.Image) -> str:
    digest = hashlib.sha256(f"{image.width}x{image.height}".encode())
    for top in range(0, image.height, 256):  # in strips, so that a large photo is not held twice more
        digest.update(image.crop((0, top, image.width, min(top + 256, image.height))).tobytes())
    return digest.hexdigest()


def _unwrapped(source: ImageSource) -> StrPath | bytes | Image.Image:
    if isinstance(source, Mapping):
        return _unwrapped(source["bytes"] if source.get("bytes") is not None else source["path"])
    if source is None:
        raise InputError("the picture is missing")
    return Image.fromarray(source) if isinstance(source, np.ndarray) else source


def _opened(source: StrPath | bytes) -> BinaryIO:
    if isinstance(source, bytes):
        return io.BytesIO(source)
    if os.path.getsize(source) > MAX_BYTES:
        raise ValueError(f"it is larger than the limit of {MAX_BYTES // 10**9} GB")
    return open(source, "rb")


@allowing_large_photos
def _read(source: ImageSource) -> Picture:
    """Decode all of a picture, or raise an `InputError` that names it and says what is wrong."""
    source = _unwrapped(source)
    with _explained(source):
        if isinstance(source, Image.Image):
            return _as_shown(source)
        with _opened(source) as file:
            image = Image.open(file)
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            return _as_shown(image)


def _as_shown(image: Image.Image) -> Picture:
    orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):
        return Picture(_to_eight_bits(image).convert("RGB"), orientation, plain=False)
    if image.has_transparency_data:
        image = image.convert("RGBA")
        if image.getchannel("A").getextrema() != (255, 255):
            on_white = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
            return Picture(on_white.convert("RGB"), orientation, plain=False)
    return Picture(image if image.mode == "RGB" else image.convert("RGB"), orientation, plain=True)


def _to_eight_bits(image: Image.Image) -> Image.Image:
    """Scale deep grey down. Pillow would clip it at 255, which turns a 16-bit photo white."""
    values = np.nan_to_num(np.asarray(image, dtype=np.float32))
    # 32-bit modes do not say what white is, so take the smallest usual range that holds the picture.
    peak = float(values.max())
    ranges = [65535] if image.mode.startswith("I;16") else [1, 255, 65535]
    white = next((limit for limit in ranges if peak <= limit), peak)
    return Image.fromarray((values * (255 / white)).clip(0, 255).round().astype(np.uint8))


@contextmanager
def _explained(source: object) -> Iterator[None]:
    path = Path(source) if isinstance(source, str | os.PathLike) else None
    try:
        yield
    # Pillow's decoders report damage with all of these.
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError, Image.DecompressionBombError) as error:
        if isinstance(error, FileNotFoundError):
            cause = "is missing"
        elif isinstance(error, Image.DecompressionBombError):
            cause = f"has more than the limit of {MAX_PIXELS // 10**6} megapixels"
        elif not isinstance(error, UnidentifiedImageError):
            cause = f"cannot be read ({str(error).strip()})"
        elif path and path.stat().st_size == 0:
            cause = "is empty"
        elif path and path.suffix.lower() in HEIC_SUFFIXES and not _READS_HEIC:
            cause = f"is HEIC, which {needs_extra('heic')}"
        else:
            cause = "is damaged or not an image"
        raise InputError(f"{path or 'the picture'} {cause}") from error
