"""From a name to a detector."""

import os

from trl_vlm_halluc.storage import StrPath
from trl_vlm_halluc.vision.detector import Detector
from trl_vlm_halluc.vision.transformers_detector import TransformersDetector
from trl_vlm_halluc.vision.ultralytics_detector import UltralyticsDetector

DEFAULT_DETECTOR = "facebook/detr-resnet-50"
DEFAULT_DETECTOR_SIZE = 480


def load_detector(name: Detector | StrPath = DEFAULT_DETECTOR, image_size: int | None = None) -> Detector:
    """A transformers detector (Hub id or folder), or an ultralytics one (a `.pt` file). No weights are read yet.

    Without `image_size`, the default detector sees 480 pixels on the short side, and any other its own size.
    """
    if isinstance(name, Detector):
        return name
    name = os.fspath(name)
    if name.endswith(".pt"):
        return UltralyticsDetector(name, image_size)
    return TransformersDetector(name, image_size or (DEFAULT_DETECTOR_SIZE if name == DEFAULT_DETECTOR else None))
