"""Photos and their labels as a `datasets.Dataset`."""

import logging
from collections.abc import Sequence
from typing import Any

import datasets

from trl_vlm_halluc.data.annotations import AnnotationPaths, Annotations, load_annotations
from trl_vlm_halluc.data.formats import read_coco
from trl_vlm_halluc.data.ids import ImageId, ids_from_names
from trl_vlm_halluc.data.labelling import detect, detector_for
from trl_vlm_halluc.data.labels import Box
from trl_vlm_halluc.data.photos import Photo, check_photos, find_photos
from trl_vlm_halluc.objects import Vocabulary, VocabularySource, load_vocabulary
from trl_vlm_halluc.storage import StrPath
from trl_vlm_halluc.vision.detector import Detector
from trl_vlm_halluc.vision.detectors import DEFAULT_DETECTOR
from trl_vlm_halluc.vision.images import ImageSource

logger = logging.getLogger(__name__)

_NAMES = datasets.List(datasets.Value("string"))
FEATURES = {
    "image": datasets.Image(mode="RGB"),
    "objects": _NAMES,
    "uncertain_objects": _NAMES,
    "absent_objects": _NAMES,
    "boxes": datasets.List({"name": datasets.Value("string"), "bbox": datasets.List(datasets.Value("float64"))}),
    "references": _NAMES,
}


def load_images(
    folder: StrPath,
    annotations: AnnotationPaths | None = None,
    detector: Detector | StrPath | None = DEFAULT_DETECTOR,
    vocabulary: VocabularySource = None,
    *,
    threshold: float | None = None,
    uncertain_threshold: float | None = None,
) -> datasets.Dataset:
    """The photos in a folder and its subfolders, with `image`, `image_id` and `objects`.

    Where they are known, there are also `uncertain_objects`, `absent_objects`, `boxes` and `references`.

    Args:
        folder: The photos. Each is decoded once now, so that a damaged one is named before any long work.
        annotations: One or more annotation files. They may cover more images than the folder holds.
        detector: What labels the photos when there are no annotations. With `None`, they get no labels.
            A zero-shot detector, such as OWL-ViT, looks for the vocabulary's classes.
        vocabulary: Anything that `load_vocabulary` takes; COCO's 80 classes by default.
        threshold: The detector's score from which an object is present. Each kind of detector has its default.
        uncertain_threshold: The score from which a less confident object is uncertain.
    """
    paths = find_photos(folder)
    names, sources = list(paths), list(paths.values())
    vocabulary = load_vocabulary(vocabulary)
    labels = load_annotations(annotations, vocabulary) if annotations else None
    ids = label_ids = labels.match_files(names, folder) if labels else ids_from_names(names)
    photos = check_photos(names, sources)
    if labels is None and detector is not None:
        labels = detected_labels(photos, sources, detector, vocabulary, threshold, uncertain_threshold)
        label_ids = list(labels)
    images = [str(photo.flat_copy or path) for photo, path in zip(photos, sources, strict=True)]
    return to_dataset({"image": images, "image_id": ids, **label_columns(labels, label_ids, photos)})


def detected_labels(
    photos: Sequence[Photo],
    sources: Sequence[ImageSource],
    detector: Detector | StrPath,
    vocabulary: Vocabulary,
    threshold: float | None,
    uncertain_threshold: float | None,
) -> Annotations:
    """The detector's labels, in the order of `photos`."""
    detector = detector_for(vocabulary, detector)
    document = detect(photos, sources, detector, threshold, uncertain_threshold)
    labels = Annotations(read_coco(document, detector.name), vocabulary)
    labels.report_unknown_labels()
    return labels


def label_columns(labels: Annotations | None, ids: Sequence[ImageId], photos: Sequence[Photo]) -> dict[str, list[Any]]:
    """The columns that these annotations can fill."""
    if labels is None:
        return {}
    images = [labels[image_id] for image_id in ids]
    columns: dict[str, list[Any]] = {"objects": [labels.objects(image_id) for image_id in ids]}
    partial = any(image.absent_labels is not None for image in images)
    if partial or any(image.uncertain_labels is not None for image in images):
        columns["uncertain_objects"] = [labels.uncertain_objects(image_id) for image_id in ids]
    if partial:
        columns["absent_objects"] = [labels.absent_objects(image_id) for image_id in ids]
    if any(image.boxes is not None for image in images):
        columns["boxes"] = [
            [
                {"name": name, "bbox": _placed(box, image.size, photo)}
                for box in image.boxes or ()
                if (name := labels.class_of(box.label))
            ]
            for image, photo in zip(images, photos, strict=True)
        ]
    if any(image.references for image in images):
        columns["references"] = [image.references for image in images]
    if captions_only := sum(image.labels is None for image in images):
        logger.warning(
            f"{captions_only} photos have only the objects that their reference captions name, which misses many. "
            "Add instances, or the file that `label` writes, to the annotations."
        )
    return columns


def _placed(box: Box, size: tuple[float, float] | None, photo: Photo) -> list[float]:
    """A box in pixels of the upright photo, which may have been resized since it was annotated."""
    width, height = size or photo.size
    x, y, w, h = box.x / width, box.y / height, box.width / width, box.height / height
    # A stated size that is landscape for a portrait photo, or the reverse, shows that the annotator ignored EXIF.
    if photo.orientation in (5, 6, 7, 8) and (width - height) * (photo.size[0] - photo.size[1]) < 0:
        x, y, w, h = y, x, h, w
        x = 1 - x - w if photo.orientation in (6, 7) else x
        y = 1 - y - h if photo.orientation in (7, 8) else y
    return [round(value * side, 2) for value, side in zip((x, y, w, h), photo.size * 2, strict=True)]


def to_dataset(columns: dict[str, list[Any]]) -> datasets.Dataset:
    """Ids are integers if all of them are, else text: a column has one type."""
    numeric = all(isinstance(image_id, int) for image_id in columns["image_id"])
    ids = columns["image_id"] if numeric else [str(image_id) for image_id in columns["image_id"]]
    types = {**FEATURES, "image_id": datasets.Value("int64" if numeric else "string")}
    features = datasets.Features({name: types[name] for name in columns})
    return datasets.Dataset.from_dict({**columns, "image_id": ids}, features=features)
