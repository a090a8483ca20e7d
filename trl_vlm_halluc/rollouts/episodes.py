"""Which photo and instruction each episode gets.

Every random choice of a run follows from the seed and a counter. There is no random state to save, so a resumed run,
or one on more processes, samples what the unbroken one would.
"""

from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache
from typing import Any

import datasets
import numpy as np
import xxhash

from trl_vlm_halluc.data.photos import check_photos
from trl_vlm_halluc.errors import InputError
from trl_vlm_halluc.models.dialogue import Dialogue, Instruction, dialogue
from trl_vlm_halluc.models.saved import training_image
from trl_vlm_halluc.vision import open_image


class Draw(IntEnum):
    PHOTO_ORDER = 0
    INSTRUCTION = 1
    TOKENS = 2
    MINI_BATCHES = 3
    QUESTIONS = 4


def random(seed: int, draw: Draw, *counters: int) -> np.random.Generator:
    return np.random.default_rng([seed, draw, *counters])


@dataclass(frozen=True, eq=False)
class Example:
    """A row of the data set, with its picture decoded, and what the model is asked about it."""

    row: dict[str, Any]
    instruction: str | Dialogue


class Photos:
    """A data set, with every picture checked before any work starts."""

    def __init__(self, dataset: datasets.Dataset, role: str) -> None:
        if not isinstance(dataset, datasets.Dataset) or "image" not in dataset.column_names:
            raise InputError(f"{role} must be a datasets.Dataset with an 'image' column. `load_images` gives one.")
        if not len(dataset):
            raise InputError(f"{role} has no photos.")
        if isinstance(dataset.features["image"], datasets.Image):
            dataset = dataset.cast_column("image", datasets.Image(decode=False))  # `open_image` reads more kinds
        self.dataset = dataset
        self.ids = list(dataset["image_id"] if "image_id" in dataset.column_names else range(len(dataset)))
        checked = check_photos([f"image {image_id}" for image_id in self.ids], dataset["image"])
        self.records = list(map(training_image, self.ids, checked, strict=True))
        # Where the number of image tokens depends on the photo, this one has the most.
        self.largest = int(np.argmax([np.prod(photo.size) for photo in checked]))
        self.fingerprint = xxhash.xxh3_128_hexdigest("".join(photo.digest for photo in checked).encode())
        prompts = dataset["prompt"] if "prompt" in dataset.column_names else [None] * len(dataset)
        self.prompts = [_instruction(prompt) if prompt else None for prompt in prompts]

    def __len__(self) -> int:
        return len(self.dataset)

    def image(self, index: int) -> Any:
        return open_image(self.dataset[index]["image"])

    def example(self, index: int, instruction: str) -> Example:
        """`instruction` is for a photo with no prompt of its own."""
        row = self.dataset[index]
        return Example({**row, "image": open_image(row["image"])}, self.prompts[index] or instruction)


def _instruction(prompt: Instruction) -> str | Dialogue:
    messages = dialogue(prompt)
    return messages if len(messages) > 1 else messages.text


class Schedule:
    """A visit is one photo's turn, and has `num_generations` consecutive episodes. Each pass is in a new order."""

    def __init__(self, photos: Photos, instructions: list[str], seed: int) -> None:
        self.photos, self.instructions, self.seed = photos, instructions, seed
        self._order = lru_cache(maxsize=2)(lambda n: random(seed, Draw.PHOTO_ORDER, n).permutation(len(photos)))

    def photo_index(self, visit: int) -> int:
        passes, position = divmod(visit, len(self.photos))
        return int(self._order(passes)[position])

    def example(self, visit: int) -> Example:
        choice = random(self.seed, Draw.INSTRUCTION, visit).integers(len(self.instructions))
        return self.photos.example(self.photo_index(visit), self.instructions[choice])
