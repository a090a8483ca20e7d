"""A caption file joined with what is known of its photos."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from trl_vlm_halluc.data import (
    Annotations,
    CaptionRow,
    ImageId,
    ImageIndex,
    ImageLabels,
    load_annotations,
    read_annotations,
    read_caption_rows,
)
from trl_vlm_halluc.data.annotations import AnnotationPaths
from trl_vlm_halluc.data.ids import ids_from_names
from trl_vlm_halluc.errors import InputError, listed
from trl_vlm_halluc.objects import Vocabulary, load_vocabulary
from trl_vlm_halluc.storage import StrPath
lazy from trl_vlm_halluc.data.dataset import detected_labels
lazy from trl_vlm_halluc.data.photos import check_photos, find_photos
lazy from trl_vlm_halluc.vision import DEFAULT_DETECTOR, Detector


def read_annotated_captions(
    path: StrPath, annotations: AnnotationPaths, column: str | None = None
) -> tuple[dict[ImageId, str], dict[ImageId, ImageLabels]]:
    """The captions and what is known of their images, in the annotations' own words, by the file's ids."""
    rows = read_caption_rows(path, column)
    known = Annotations(read_annotations(annotations), load_vocabulary())
    ids = known.match([row.image_id for row in rows], path)
    images = {row.written_id: known[image_id] for row, image_id in zip(rows, ids, strict=True)}
    return {row.written_id: row.text for row in rows}, images


def labels_for(
    rows: Iterable[CaptionRow],
    annotations: AnnotationPaths | None,
    images: StrPath | None,
    vocabulary: Vocabulary,
    detector: Detector | StrPath | None = None,
    threshold: float | None = None,
    uncertain_threshold: float | None = None,
) -> Annotations:
    """The annotations, or else a detector's labels of those photos in `images` that the rows name."""
    if annotations:
        return load_annotations(annotations, vocabulary)
    if not images:
        raise InputError("Give --annotations, or --images for a detector to label.")
    paths = dict(locate_photos((row.image_id for row in rows), images).values())
    sources = list(paths.values())
    photos = check_photos(list(paths), sources)
    return detected_labels(photos, sources, detector or DEFAULT_DETECTOR, vocabulary, threshold, uncertain_threshold)


def match_rows(rows: Sequence[CaptionRow], known: Annotations, where: StrPath) -> list[ImageId]:
    """The annotated image of each row. Several rows may name one image."""
    keys = list(dict.fromkeys(row.image_id for row in rows))
    ids = dict(zip(keys, known.match(keys, where), strict=True))
    return [ids[row.image_id] for row in rows]


def locate_photos(keys: Iterable[ImageId], folder: StrPath) -> dict[ImageId, tuple[str, Path]]:
    """The name and the path of the photo that each id or file name means."""
    paths, distinct = find_photos(folder), list(dict.fromkeys(keys))
    names = dict(zip(ids_from_names(list(paths)), paths, strict=True))
    found = zip(distinct, ImageIndex(names).resolve(distinct), strict=True)
    photos = {key: (names[own], paths[names[own]]) for key, own in found if own is not None}
    if missing := [key for key in distinct if key not in photos]:
        raise InputError(
            f"{len(missing)} of {len(distinct)} photos are not in {folder}, or their name fits several: "
            f"{listed(missing)}."
        )
    return photos
