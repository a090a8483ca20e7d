"""Which evaluation photos a run was trained on."""

from collections.abc import Mapping, Sequence
from typing import Any

import datasets
import numpy as np

from trl_vlm_halluc.data import ImageId, normalize_id
from trl_vlm_halluc.data.ids import HASHED_IDS_FROM
from trl_vlm_halluc.errors import InputError, listed
from trl_vlm_halluc.evaluation.defaults import TRAINING_PHOTOS
from trl_vlm_halluc.vision.images import Summary

# Of a perceptual hash's 64 bits. On 727 photos, copies differed in at most 2, and other photos in at least 13.
_COPY_BITS, _SIMILAR_BITS = 4, 10


def photos_to_score(
    dataset: datasets.Dataset, photos: Mapping[ImageId, Summary], training: Sequence[Mapping[str, Any]], action: str
) -> tuple[datasets.Dataset, set[ImageId], list[str]]:
    """The data set once `action` is taken on the photos that were trained on, those photos, and notes."""
    digests = {image_id: photo.digest for image_id, photo in photos.items()}
    hashes = {image_id: photo.perceptual_hash for image_id, photo in photos.items()}
    trained_on, notes = check_overlap(digests, training, action, hashes)
    if action == "exclude":
        dataset = dataset.select([row for row, image_id in enumerate(photos) if image_id not in trained_on])
    if "uncertain_objects" in dataset.column_names:
        notes.append("The labels are a detector's, so a real object that it missed or doubted counts as invented.")
    return dataset, trained_on, notes


def check_overlap(
    digests: Mapping[ImageId, str],
    training: Sequence[Mapping[str, Any]],
    action: str,
    perceptual_hashes: Mapping[ImageId, str | None] | None = None,
) -> tuple[set[ImageId], list[str]]:
    """The photos that were trained on, and notes for the results. With the action "refuse", any is an error.

    Pixels find a renamed copy. Ids such as COCO's, and perceptual hashes, find one that was resized or saved again.
    Two folders may share file names or row numbers by chance, so those earn only a note, as does an id whose
    two photos look nothing alike: Visual Genome and COCO both count from 1.
    """
    if action not in TRAINING_PHOTOS:
        raise InputError(f"training_photos must be one of {listed(TRAINING_PHOTOS)}, not {action!r}.")
    seen_digests = {photo["digest"] for photo in training}
    hashes = perceptual_hashes or {}
    seen_ids = {
        normalize_id(photo["image_id"]): photo.get("perceptual_hash")
        for photo in training
        if photo["image_id"] is not None
    }
    ids = {image_id: normalize_id(image_id) for image_id in digests}
    numbers_identify = not _count_up(set(seen_ids)) and not _count_up(set(ids.values()))

    copies, lookalikes = _by_appearance(hashes, training)

    seen, doubtful = [], []
    for image_id, digest in digests.items():
        key = ids[image_id]
        is_number = numbers_identify and isinstance(key, int) and key < HASHED_IDS_FROM
        by_id = is_number and key in seen_ids and not _differ(hashes.get(image_id), seen_ids[key])
        if by_id or digest in seen_digests or image_id in copies:
            seen.append(image_id)
        elif key in seen_ids:
            doubtful.append(image_id)

    notes = []
    if seen:
        found = f"The run was trained on {len(seen)} of these {len(digests)} photos, by pixels or id: {listed(seen)}."
        if action == "refuse" or (action == "exclude" and len(seen) == len(digests)):
            raise InputError(f"{found} Use other photos, or give --training_photos exclude (if any remain) or keep.")
        notes.append(f"{found} They are " + ("left out." if action == "exclude" else "scored, which flatters it."))
    if doubtful:
        notes.append(
            f"{len(doubtful)} photos have the name or number of a training photo, but other pixels. If they are "
            f"edited copies, the scores flatter the run: {listed(doubtful)}."
        )
    if alike := [image_id for image_id in digests if image_id in lookalikes and image_id not in seen]:
        notes.append(
            f"{len(alike)} photos look like several training photos, as those of a fixed camera do. If they are "
            f"copies, or frames of the same moment, the scores flatter the run: {listed(alike)}."
        )
    return set(seen), notes


def _differ(first: str | None, second: str | None) -> bool:
    return bool(first and second and (int(first, 16) ^ int(second, 16)).bit_count() > _SIMILAR_BITS)


def _by_appearance(
    hashes: Mapping[ImageId, str | None], training: Sequence[Mapping[str, Any]]
) -> tuple[set[ImageId], set[ImageId]]:
    """The photos that look like one training photo, and those that look like several, which proves nothing."""
    known = np.array([int(value, 16) for photo in training if (value := photo.get("perceptual_hash"))], np.uint64)
    copies: set[ImageId] = set()
    lookalikes: set[ImageId] = set()
    for image_id, value in hashes.items():
        if value and ((distances := np.bitwise_count(known ^ np.uint64(int(value, 16)))) <= _COPY_BITS).any():
            (copies if (distances <= _SIMILAR_BITS).sum() == 1 else lookalikes).add(image_id)
    return copies, lookalikes


def _count_up(ids: set[ImageId]) -> bool:
    """Whether these are row numbers, perhaps with some held back. Many tools number each split from 0 or 1."""
    return all(isinstance(image_id, int) and image_id <= 2 * len(ids) for image_id in ids)
