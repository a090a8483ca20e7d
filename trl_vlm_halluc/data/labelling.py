"""A detector's findings as COCO JSON."""

import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from trl_vlm_halluc.data.formats import UNCERTAIN_KEY
from trl_vlm_halluc.data.ids import ids_from_names, whole_number
from trl_vlm_halluc.data.photos import Photo, check_photos, find_photos
from trl_vlm_halluc.errors import InputError, listed
from trl_vlm_halluc.objects import Vocabulary, VocabularySource, load_vocabulary
from trl_vlm_halluc.processes import is_main_process
from trl_vlm_halluc.storage import Output, StrPath
from trl_vlm_halluc.vision.detector import SCORE_FLOOR, Detector
from trl_vlm_halluc.vision.detectors import DEFAULT_DETECTOR, load_detector
from trl_vlm_halluc.vision.images import ImageSource

logger = logging.getLogger(__name__)

_DESCRIPTION = "Model-labelled by trl-vlm-halluc"
_ZERO_SHOT_ADVICE = "A zero-shot detector looks for any class: --detector google/owlvit-base-patch32."


def label_images(
    folder: StrPath,
    output: StrPath,
    detector: Detector | StrPath = DEFAULT_DETECTOR,
    *,
    vocabulary: VocabularySource = None,
    threshold: float | None = None,
    uncertain_threshold: float | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Detect the objects in a folder of photos, write them to `output` as COCO JSON, and return that document.

    A zero-shot detector looks for the classes of `vocabulary`. Any other writes all that it finds.
    A file that another job wrote, or that was corrected since, is replaced only with `overwrite`.
    """
    paths = find_photos(folder)
    sources = list(paths.values())
    inputs = [*sources, vocabulary, detector.name if isinstance(detector, Detector) else detector]
    file = Output(output, "label", inputs=inputs, overwrite=overwrite)
    # With no vocabulary, a detector that was trained on other classes than COCO's may still write them.
    detector = load_detector(detector) if vocabulary is None else detector_for(load_vocabulary(vocabulary), detector)
    photos = check_photos(list(paths), sources)
    job = {"detector": detector.fingerprint, "thresholds": [threshold, uncertain_threshold]}
    file.claim(job | {"photos": [(photo.name, photo.digest) for photo in photos]})
    document = detect(photos, sources, detector, threshold, uncertain_threshold)
    if is_main_process():
        file.write(json.dumps(document))
    return document


def detector_for(vocabulary: Vocabulary, detector: Detector | StrPath) -> Detector:
    """The detector, looking for the vocabulary's classes. It is an error if it can find none of them."""
    detector = load_detector(detector).looking_for(vocabulary.classes)
    found = vocabulary.classes_of(detector.classes.values())
    if not found:
        raise InputError(
            f"The detector {detector.name} finds no class of the vocabulary '{vocabulary.name}'. It knows "
            f"{listed(detector.classes.values())}. {_ZERO_SHOT_ADVICE} Or give another --vocabulary, or --annotations."
        )
    if blind := [name for name in vocabulary.classes if name not in found]:
        logger.warning(
            f"{detector.name} cannot detect {listed(blind)}. These are uncertain in every photo. {_ZERO_SHOT_ADVICE}"
        )
    return detector


def detect(
    photos: Sequence[Photo],
    sources: Sequence[ImageSource],
    detector: Detector,
    threshold: float | None,
    uncertain_threshold: float | None,
) -> dict[str, Any]:
    """The COCO document of these photos. `load_images` reads it just as it reads a file, so the two cannot differ."""
    if threshold is None:
        threshold = detector.thresholds.present
    if uncertain_threshold is None:
        uncertain_threshold = min(detector.thresholds.uncertain, threshold)
    if not SCORE_FLOOR <= uncertain_threshold <= threshold <= 1:
        raise InputError(
            f"Expected {SCORE_FLOOR} <= uncertain_threshold <= threshold <= 1, "
            f"but got {uncertain_threshold} and {threshold}."
        )
    classes = detector.classes
    found = detector.detect(sources, [photo.digest for photo in photos])
    ids = [whole_number(key) for key in ids_from_names([photo.name for photo in photos])]
    kept = [
        (image_id, detection)
        for image_id, detections in zip(ids, found, strict=True)
        for detection in detections
        if detection.score >= uncertain_threshold and detection.class_id in classes
    ]
    boxes: list[dict[str, Any]] = [
        {
            "id": number,
            "image_id": image_id,
            "category_id": class_id,
            "bbox": list(bbox),
            "area": round(bbox[2] * bbox[3], 2),
            "iscrowd": 0,
            "score": score,
        }
        for number, (image_id, (class_id, score, bbox)) in enumerate(kept, 1)
    ]
    return {
        "info": {
            "description": _DESCRIPTION,
            "detector": Path(detector.name).name if Path(detector.name).exists() else detector.name,  # no local paths
            "threshold": threshold,
            "uncertain_threshold": uncertain_threshold,
        },
        "licenses": [],
        "images": [
            {"id": image_id, "file_name": photo.name, "width": photo.size[0], "height": photo.size[1]}
            for image_id, photo in zip(ids, photos, strict=True)
        ],
        "categories": [{"id": class_id, "name": name} for class_id, name in classes.items()],
        "annotations": [box for box in boxes if box["score"] >= threshold],
        UNCERTAIN_KEY: [box for box in boxes if box["score"] < threshold],
    }
