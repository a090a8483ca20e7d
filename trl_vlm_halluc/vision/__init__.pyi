from .detector import Detection as Detection
from .detector import Detector as Detector
from .detectors import DEFAULT_DETECTOR as DEFAULT_DETECTOR
from .detectors import load_detector as load_detector
from .images import ImageSource as ImageSource
from .images import image_digest as image_digest
from .images import open_image as open_image
