"""Any picture as upright RGB, and a digest of what it shows."""

import hashlib
import importlib.util
import io
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from trl_vlm_halluc.errors import InputError
from trl_vlm_halluc.storage import StrPath

ImageSource = StrPath | bytes | Image.Image | np.ndarray | Mapping[str, Any]

HEIC_SUFFIXES = frozenset({".heic", ".heif", ".hif"})
_READS_HEIC = importlib.util.find_spec("pillow_heif") is not None
if _READS_HEIC:
    importlib.import_module("pillow_heif").register_heif_opener()


class Picture(NamedTuple):
    """A decoded picture, and what had to be done to it."""

    image: Image.Image
    orientation: int  # the EXIF orientation that was applied
    plain: bool  # whether Pillow's own `convert("RGB")` gives the same pixels


def open_image(source: ImageSource) -> Image.Image:
    """The picture as a viewer shows it: upright, 8-bit RGB, on white where it is transparent.

    `source` is a path, a file's bytes, a PIL image, an RGB array or the `{"path", "bytes"}` of `datasets`.
    """
    return read_picture(source).image


def image_digest(source: ImageSource) -> str:
    """A hash of the pixels of `open_image(source)`: the same for a file, a renamed copy and the decoded image."""
    image = open_image(source)
    digest = hashlib.sha256(f"{image.width}x{image.height}".encode())
    digest.update(image.tobytes())
    return digest.hexdigest()


def read_picture(source: ImageSource) -> Picture:
    """Decode all of a picture, or raise an `InputError` that names it and says what is wrong."""
    if isinstance(source, Mapping):
        source = source["bytes"] if source.get("bytes") is not None else source["path"]
    if source is None:
        raise InputError("the picture is missing")
    if isinstance(source, np.ndarray):
        source = Image.fromarray(source)
    with _explained(source):
        if isinstance(source, Image.Image):
            return _as_shown(source)
        with Image.open(io.BytesIO(source) if isinstance(source, bytes) else os.fspath(source)) as image:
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
        elif not isinstance(error, UnidentifiedImageError):
            cause = f"cannot be read ({str(error).strip()})"
        elif path and path.stat().st_size == 0:
            cause = "is empty"
        elif path and path.suffix.lower() in HEIC_SUFFIXES and not _READS_HEIC:
            cause = "is HEIC, which needs the 'heic' extra (pip install '.[heic]' in the checkout)"
        else:
            cause = "is damaged or not an image"
        raise InputError(f"{path or 'the picture'} {cause}") from error
