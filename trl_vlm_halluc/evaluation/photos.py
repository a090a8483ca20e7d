"""Reading a data set's photos without decoding them, and finding the ones that a file names."""

import os
from collections.abc import Iterable, Sequence
from typing import Any

import datasets
import xxhash
from tqdm.auto import tqdm

from trl_vlm_halluc.clients.api import encode_jpeg
from trl_vlm_halluc.data import ImageId, ImageIndex, normalize_id
from trl_vlm_halluc.data.ids import normalize_path, require_unique
from trl_vlm_halluc.errors import InputError, listed
from trl_vlm_halluc.storage import file_digest, short_digest
from trl_vlm_halluc.vision.images import Summary, summarize

GALLERY_PHOTOS = 100


def undecoded_images(dataset: datasets.Dataset) -> Iterable[Any]:
    """Paths or bytes, read one at a time, so that a batch of large photos is never held as pixels."""
    return dataset.select_columns("image").cast_column("image", datasets.Image(decode=False))["image"]


def photo_files(dataset: datasets.Dataset) -> list[str]:
    """The paths of the photos that are files."""
    return [image["path"] for image in undecoded_images(dataset) if _is_file(image)]


def photos_digest(dataset: datasets.Dataset) -> str:
    """Tells one set of photos from another, without decoding any."""
    images = tqdm(undecoded_images(dataset), "Reading photos", len(dataset), unit="photo", delay=1)
    contents = [
        file_digest(image["path"]) if _is_file(image) else xxhash.xxh3_128_hexdigest(image["bytes"] or b"")
        for image in images
    ]
    return short_digest([list(dataset["image_id"]), contents])


def _is_file(image: dict[str, Any]) -> bool:
    return image["bytes"] is None and os.path.isfile(image["path"])


def labelled_summaries(dataset: datasets.Dataset) -> dict[ImageId, Summary]:
    """Each photo's hashes by id, of a data set that has all that scoring needs."""
    if missing := [name for name in ("image", "image_id", "objects") if name not in dataset.column_names]:
        raise InputError(f"The data set has no column {listed(missing)}. Load it with annotations or a detector.")
    require_unique(dataset["image_id"], "The data set")
    images = tqdm(undecoded_images(dataset), "Reading photos", len(dataset), unit="photo", delay=1)
    return dict(zip(dataset["image_id"], map(summarize, images), strict=True))


def sample_rows(rows: Iterable[int], digests: Sequence[str], size: int | None, seed: int) -> list[int]:
    """At most `size` random rows. A larger sample holds every smaller one, so no reply is wasted."""
    if size is not None and size < 0:
        raise InputError(f"A number of photos cannot be {size}.")
    return sorted(sorted(rows, key=lambda row: short_digest([seed, digests[row]]))[:size])


def thumbnails(dataset: datasets.Dataset, digests: Sequence[str]) -> dict[str, str]:
    """The report's photos, by digest. The lowest digests are a fair sample, and the same one for every model."""
    rows = sorted(range(len(dataset)), key=digests.__getitem__)[:GALLERY_PHOTOS]
    images = undecoded_images(dataset.select(rows))
    return {digests[row]: encode_jpeg(image, max_side=400, quality=75) for row, image in zip(rows, images, strict=True)}


class PhotoIndex:
    """A data set's rows, by image id or by file name."""

    def __init__(self, dataset: datasets.Dataset) -> None:
        self.ids: list[ImageId] = list(dataset["image_id"])
        self._rows = {normalize_id(image_id): row for row, image_id in enumerate(self.ids)}
        require_unique(map(normalize_id, self.ids), "The data set")
        # Both kinds of name are tried: the path may be that of a converted copy, and the id may be no name at all.
        paths = [normalize_path(image["path"] or "") or None for image in undecoded_images(dataset)]
        self._indexes = ImageIndex(dict(zip(self._rows, paths, strict=True))), ImageIndex(dict.fromkeys(self._rows))

    def find(self, keys: Iterable[Any]) -> list[int | None]:
        """The row that each id or file name means, or None."""
        normal = [normalize_id(key) for key in keys]
        by_path, by_id = (index.resolve(normal) for index in self._indexes)
        return [self._rows.get(b if a is None else a) for a, b in zip(by_path, by_id, strict=True)]  # type: ignore[arg-type]

    def rows(self, keys: Iterable[Any], where: str) -> list[int]:
        """As `find`, for keys that must each mean a photo of their own."""
        keys = list(keys)
        found = self.find(keys)
        if unknown := [key for key, row in zip(keys, found, strict=True) if row is None]:
            raise InputError(f"{where} names {len(unknown)} images that are not among the photos: {listed(unknown)}.")
        rows = [row for row in found if row is not None]
        require_unique((self.ids[row] for row in rows), where)
        return rows
