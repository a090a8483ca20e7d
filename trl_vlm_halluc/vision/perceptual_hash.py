"""A hash that survives saving a photo again, or at another size: the signs of its lowest frequencies."""

import numpy as np
from PIL import Image

_SIDE = 32
# The 8 lowest frequencies after the constant one, as rows of an orthonormal DCT.
_COSINES = np.cos(np.outer(np.arange(1, 9), np.arange(_SIDE) + 0.5) * np.pi / _SIDE) * np.sqrt(2 / _SIDE)


def perceptual_hash(image: Image.Image) -> str | None:
    """64 bits of a picture's coarse layout, in hexadecimal. None if it is too plain to be told from others by that."""
    grey = image.resize((_SIDE, _SIDE), Image.Resampling.LANCZOS, reducing_gap=3).convert("L")
    coefficients = _COSINES @ np.asarray(grey, float) @ _COSINES.T
    if np.median(np.abs(coefficients)) < 1:  # the signs would be those of rounding errors
        return None
    return np.packbits(coefficients > 0).tobytes().hex()
