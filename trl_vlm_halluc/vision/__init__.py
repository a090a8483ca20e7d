"""Reading pictures, and detecting the objects in them."""

lazy from .detector import Detection, Detector
lazy from .detectors import DEFAULT_DETECTOR, load_detector
lazy from .images import ImageSource, image_digest, open_image

__all__ = ["DEFAULT_DETECTOR", "Detection", "Detector", "ImageSource", "image_digest", "load_detector", "open_image"]
