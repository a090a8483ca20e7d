"""Which evaluation photos a run was trained on."""

from collections.abc import Mapping, Sequence
from typing import Any

from trl_vlm_halluc.data import ImageId, normalize_id
from trl_vlm_halluc.errors import InputError, listed
from trl_vlm_halluc.evaluation.defaults import TRAINING_PHOTOS


def check_overlap(
    digests: Mapping[ImageId, str], training: Sequence[Mapping[str, Any]], action: str
) -> tuple[set[ImageId], list[str]]:
    """The photos that were trained on, and notes for the results. With the action "refuse", any is an error.

    Pixels find a renamed copy. Ids such as COCO's find one that was resized or saved again. Two folders may share
    file names or row numbers by chance, so those earn only a note.
    """
    if action not in TRAINING_PHOTOS:
        raise InputError(f"training_photos must be one of {listed(TRAINING_PHOTOS)}, not {action!r}.")
    seen_digests = {photo["digest"] for photo in training}
    seen_ids = {normalize_id(photo["image_id"]) for photo in training if photo["image_id"] is not None}
    ids = {image_id: normalize_id(image_id) for image_id in digests}
    numbers_identify = not _count_up(seen_ids) and not _count_up(set(ids.values()))

    seen, doubtful = [], []
    for image_id, digest in digests.items():
        same_id = ids[image_id] in seen_ids
        if digest in seen_digests or (same_id and numbers_identify and isinstance(ids[image_id], int)):
            seen.append(image_id)
        elif same_id:
            doubtful.append(image_id)

    notes = []
    if seen:
        found = f"The run was trained on {len(seen)} of these {len(digests)} photos, by pixels or id: {listed(seen)}."
        if action == "refuse" or (action == "exclude" and len(seen) == len(digests)):
            raise InputError(f"{found} Use other photos, or give --training_photos exclude (if any remain) or keep.")
        notes.append(f"{found} They are " + ("left out." if action == "exclude" else "scored, which flatters it."))
    if doubtful:
        notes.append(
            f"{len(doubtful)} photos have the name or row number of a training photo, but other pixels. If they are "
            f"edited copies, the scores flatter the run: {listed(doubtful)}."
        )
    return set(seen), notes


def _count_up(ids: set[ImageId]) -> bool:
    """Whether these are row numbers, perhaps with some held back. Many tools number each split from 0 or 1."""
    return all(isinstance(image_id, int) and image_id <= 2 * len(ids) for image_id in ids)
