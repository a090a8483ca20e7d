"""Pictures with coloured patches, and a detector that really finds those patches."""

import numpy as np
from PIL import ExifTags, Image

from trl_vlm_halluc.vision import Detector

# How a camera stores an upright picture under each EXIF orientation.
STORED_AS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}
DOG_BOX = [8, 4, 16, 12]


def scene(shade=0):
    """A red patch (a dog) at DOG_BOX, a green one (a cat) and a blue one (a kite)."""
    image = Image.new("RGB", (64, 40), (shade,) * 3)
    for colour, corners in ("#f00", (8, 4, 24, 16)), ("#0f0", (40, 8, 56, 24)), ("#00f", (8, 24, 32, 36)):
        image.paste(colour, corners)
    return image


def stored(image, orientation):
    return image.transpose(STORED_AS[orientation]) if orientation in STORED_AS else image


def save(path, image=None, orientation=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    exif = Image.Exif()
    if orientation:
        exif[ExifTags.Base.Orientation] = orientation
    quality = {} if path.suffix == ".tif" else {"quality": 95}
    stored(image or scene(), orientation).save(path, exif=exif.tobytes(), **quality)
    return path


class PatchDetector(Detector):
    name = "patches"

    def __init__(self, die_after=None):
        self.seen, self.die_after = [], die_after

    def _identity(self):
        return [self.name]

    def _class_names(self):
        return {18: "dog", 17: "cat", 38: "kite"}

    def _predict(self, image):
        if len(self.seen) == self.die_after:
            raise KeyboardInterrupt
        self.seen.append(image)
        for channel, (class_id, score) in enumerate([(18, 0.9), (17, 0.5), (38, 0.1)]):
            if box := Image.fromarray(np.asarray(image)[..., channel] > 200).getbbox():
                yield class_id, score, box
