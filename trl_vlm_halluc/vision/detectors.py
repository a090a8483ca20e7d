"""From a name to a detector."""

import json
import os

from trl_vlm_halluc.errors import InputError
from trl_vlm_halluc.storage import StrPath
from trl_vlm_halluc.vision.detector import Detector
from trl_vlm_halluc.vision.transformers_detector import TransformersDetector, config_file
from trl_vlm_halluc.vision.ultralytics_detector import UltralyticsDetector
from trl_vlm_halluc.vision.zero_shot_detectors import GroundingDinoDetector, OwlDetector

DEFAULT_DETECTOR = "facebook/detr-resnet-50"
DEFAULT_DETECTOR_SIZE = 480
_ZERO_SHOT: dict[str, type[TransformersDetector]] = {
    "owlvit": OwlDetector,
    "owlv2": OwlDetector,
    "grounding-dino": GroundingDinoDetector,
}


def load_detector(name: Detector | StrPath = DEFAULT_DETECTOR, image_size: int | None = None) -> Detector:
    """A transformers detector (Hub id or folder), or an ultralytics one (a `.pt` file). No weights are read yet.

    Without `image_size`, the default detector sees 480 pixels on the short side, and any other its own size.
    A zero-shot detector looks for COCO's classes; its `looking_for` gives one for others.
    """
    if isinstance(name, Detector):
        return name
    name = os.fspath(name)
    if name.endswith(".pt"):
        return UltralyticsDetector(name, image_size)
    if name == DEFAULT_DETECTOR:  # commands load it even when they have annotations, so this needs no network
        return TransformersDetector(name, image_size or DEFAULT_DETECTOR_SIZE)
    return _ZERO_SHOT.get(model_type(name), TransformersDetector)(name, image_size)


def model_type(name: str) -> str:
    """That of a transformers model's config."""
    config = config_file(name)
    try:
        return json.loads(config.read_bytes()).get("model_type", "")
    except (OSError, ValueError) as error:
        raise InputError(f"{name} could not be loaded as an object detector: {error}") from error
