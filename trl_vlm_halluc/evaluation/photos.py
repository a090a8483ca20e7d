"""Reading a data set's photos without decoding them, and finding the ones that a file names."""

from collections.abc import Iterable, Sequence
from typing import Any

import datasets

from trl_vlm_halluc.clients.api import encode_jpeg
from trl_vlm_halluc.data import ImageId, ImageIndex, normalize_id
from trl_vlm_halluc.data.ids import normalize_path, require_unique
from trl_vlm_halluc.errors import InputError, listed

GALLERY_PHOTOS = 100


def undecoded_images(dataset: datasets.Dataset) -> Iterable[Any]:
    """Paths or bytes, read one at a time, so that a batch of large photos is never held as pixels."""
    return dataset.select_columns("image").cast_column("image", datasets.Image(decode=False))["image"]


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
