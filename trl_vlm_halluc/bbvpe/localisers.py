"""Where the objects in a picture are: by SAM 2, by a detector, or from given boxes."""

from functools import cached_property

import datasets
from tqdm.auto import tqdm

from trl_vlm_halluc.bbvpe.settings import DEFAULT_LOCALISER, DEFAULT_LOCALISER_SIZE, GIVEN_BOXES, LocaliserConfig
from trl_vlm_halluc.bbvpe.visual_prompts import Box
from trl_vlm_halluc.errors import InputError
from trl_vlm_halluc.evaluation.photos import undecoded_images
from trl_vlm_halluc.processes import is_main_process, shared
from trl_vlm_halluc.storage import absolute_if_local
from trl_vlm_halluc.vision import Detector, ImageSource, image_digest, load_detector
from trl_vlm_halluc.vision.detectors import model_type
from trl_vlm_halluc.vision.sam2 import Sam2Detector


class Localiser:
    """Call it with a picture for its boxes. A model is loaded only for a picture that it has never localised.

    Args:
        config: Its settings, or just its name.
        dataset: For the localiser "boxes": the photos, with their `boxes`.
    """

    def __init__(self, config: LocaliserConfig | str | None = None, dataset: datasets.Dataset | None = None) -> None:
        self.config = LocaliserConfig(config) if isinstance(config, str) else config or LocaliserConfig()
        self.given = _given_boxes(dataset) if self.config.localiser == GIVEN_BOXES else None

    @property
    def stored_name(self) -> str:
        return GIVEN_BOXES if self.given is not None else absolute_if_local(self.config.localiser)

    @cached_property
    def detector(self) -> Detector:
        name, size = self.config.localiser, self.config.localiser_image_size
        if name == DEFAULT_LOCALISER:
            return Sam2Detector(name, size or DEFAULT_LOCALISER_SIZE, self.config.points_per_side)
        if not name.endswith(".pt") and model_type(name).startswith("sam2"):
            return Sam2Detector(name, size, self.config.points_per_side)
        return load_detector(name, size)

    def __call__(self, image: ImageSource) -> list[Box]:
        digest = image_digest(image)
        if self.given is not None:
            if digest not in self.given:
                raise InputError("The localiser was given no boxes for one of the pictures.")
            return self.given[digest][: self.config.max_objects]
        threshold = self.config.localiser_threshold
        threshold = self.detector.thresholds.present if threshold is None else threshold
        found = [each.bbox for each in self.detector.detections(image, digest) if each.score >= threshold]
        return [_corners(*bbox) for bbox in found[: self.config.max_objects]]

    def localise_all(self, dataset: datasets.Dataset) -> list[list[Box]]:
        def localise(part: slice) -> list[list[Box]]:
            images = undecoded_images(dataset.select(range(len(dataset))[part]))
            total, quiet = len(range(len(dataset))[part]), not is_main_process()
            return list(map(self, tqdm(images, "Localising", total, unit="photo", delay=1, disable=quiet)))

        return shared(localise)

    def check_apart_from(self, dataset: datasets.Dataset, draw_from_labels: bool) -> str | None:
        """Refuse to draw from the labels that an evaluation is scored against. If that is asked for, say so."""
        if self.given is not None:
            source = "The boxes are those of the labels that the answers are scored against"
        elif "uncertain_objects" in dataset.column_names and not isinstance(self.detector, Sam2Detector):
            source = "A detector gives both the boxes and the labels that the answers are scored against"
        else:
            return None
        if not draw_from_labels:
            raise InputError(
                f"{source}, which flatters the visual prompts. Use another --localiser or other labels, or give "
                "--draw_from_labels."
            )
        return f"{source}, which flatters the visual prompts."


def _corners(x: float, y: float, width: float, height: float) -> Box:
    return Box(x, y, x + width, y + height)


def _given_boxes(dataset: datasets.Dataset | None) -> dict[str, list[Box]]:
    """By the picture's digest, largest first."""
    if dataset is None or "boxes" not in dataset.column_names:
        raise InputError(
            f"The localiser '{GIVEN_BOXES}' needs labels with boxes. Give such --annotations, or another --localiser."
        )
    given = {}
    for image, boxes in zip(undecoded_images(dataset), dataset["boxes"], strict=True):
        bboxes = sorted((box["bbox"] for box in boxes or ()), key=lambda bbox: -bbox[2] * bbox[3])
        given[image_digest(image)] = [_corners(*bbox) for bbox in bboxes]
    return given
