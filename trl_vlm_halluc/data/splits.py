"""Photos held back from training."""

import datasets
import numpy as np

from trl_vlm_halluc.errors import InputError


def hold_back(dataset: datasets.Dataset, size: int) -> tuple[datasets.Dataset, datasets.Dataset]:
    """The rest, and `size` random rows. They are always the same rows, so that runs with other seeds compare."""
    if not 0 < size < len(dataset):
        raise InputError(f"Cannot hold back {size} of {len(dataset)} photos, and train on the rest.")
    order = np.random.default_rng(0).permutation(len(dataset))
    return dataset.select(np.sort(order[size:])), dataset.select(np.sort(order[:size]))
