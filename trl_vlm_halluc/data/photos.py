"""Decode every photo once before anything long starts, and keep what later steps need to know."""

import os
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from tqdm.auto import tqdm

from trl_vlm_halluc.data.folders import find_files
from trl_vlm_halluc.data.ids import IMAGE_SUFFIXES
from trl_vlm_halluc.errors import InputError, listed
from trl_vlm_halluc.storage import StrPath, atomic_path, cache_dir
from trl_vlm_halluc.vision.images import ImageSource, open_image, summarize

# Pillow decodes outside the interpreter's lock. More threads than this would hold too many large photos at once.
_THREADS = min(8, os.cpu_count() or 1)


class Photo(NamedTuple):
    name: str
    digest: str
    perceptual_hash: str | None
    size: tuple[int, int]  # upright
    orientation: int
    flat_copy: Path | None  # an 8-bit RGB copy, where Pillow's own conversion would spoil the picture


def find_photos(folder: StrPath) -> dict[str, Path]:
    """The photos in a folder and its subfolders, by relative path."""
    if not Path(folder).is_dir():
        raise InputError(f"{folder} is not a folder." if Path(folder).exists() else f"No such folder: {folder}.")
    photos = find_files(Path(folder), IMAGE_SUFFIXES)
    if not photos:
        raise InputError(f"No photos in {folder}: found no image files ({' '.join(sorted(IMAGE_SUFFIXES))}).")
    # Such bytes, left by an old zip file or Windows share, become surrogates, which Arrow and UTF-8 cannot hold.
    if garbled := [ascii(name) for name, path in photos.items() if re.search("[\udc80-\udcff]", str(path))]:
        raise InputError(f"In {folder}, these paths are not valid UTF-8. Rename them: {listed(garbled)}.")
    return photos


def check_photos(names: Sequence[str], sources: Sequence[ImageSource]) -> list[Photo]:
    """Decode them all, and name every one that is damaged, cut short, empty or missing."""

    def check(index: int) -> Photo | str:
        name, source = names[index], sources[index]
        try:
            digest, perceptual_hash, size, orientation, plain = summarize(source)
        except InputError as error:
            return str(error) if isinstance(source, Path) else f"{name}: {error}"
        flat_copy = None if plain else cache_dir("flat_images") / f"{digest}.png"
        if flat_copy and not flat_copy.exists():
            with atomic_path(flat_copy) as temporary:
                open_image(source).save(temporary, "PNG", compress_level=1)
        return Photo(name, digest, perceptual_hash, size, orientation, flat_copy)

    with ThreadPoolExecutor(_THREADS) as pool:
        try:
            checks = pool.map(check, range(len(names)))
            results = list(tqdm(checks, total=len(names), desc="Checking photos", unit="photo", delay=1))
        finally:
            pool.shutdown(cancel_futures=True)  # Ctrl-C should not wait for the rest
    if faults := [f"\n  {result}" for result in results if isinstance(result, str)]:
        raise InputError(f"{len(faults)} of {len(names)} photos cannot be used. Repair or remove:{listed(faults, 50)}")
    return [result for result in results if isinstance(result, Photo)]
