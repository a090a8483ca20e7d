"""Pictures of three kinds, and a simulated model that each kind helps with another visual prompt."""

import random

import numpy as np
import torch
import transformers
from datasets import Dataset
from PIL import Image

from trl_vlm_halluc.bbvpe import VISUAL_PROMPTS, mark
from trl_vlm_halluc.clients import Reply
from trl_vlm_halluc.metrics import asked_object
from trl_vlm_halluc.vision import image_digest

CLASSES = ["dog", "cat", "car", "bench", "pizza", "kite", "bus", "horse", "apple", "clock"]
KINDS = {"circle": (40, 160, 40), "reverse_blur": (40, 40, 170), "none": (170, 170, 170)}  # by the prompt that helps


def pictures(count, first=0):
    rows = []
    for number in range(first, first + count):
        rng = np.random.default_rng(number)
        kind = list(KINDS)[number % 3]
        pixels = (np.array(KINDS[kind]) + rng.normal(0, 25, (48, 64, 3))).clip(0, 255).astype(np.uint8)
        objects = rng.choice(CLASSES, 3, replace=False).tolist()
        box = {"name": objects[0], "bbox": [*rng.uniform(4, 24, 2), 20.0, 16.0]}
        labels = {"objects": objects, "boxes": [box], "kind": kind}
        rows.append({"image": Image.fromarray(pixels), "image_id": f"p{number}", **labels})
    return Dataset.from_list(rows)


class SimulatedModel:
    """It is told nothing but the pixels. With `shuffled`, the prompt that helps has nothing to do with the picture."""

    name = fingerprint = "simulated"
    trained_on = ()

    def __init__(self, *datasets, shuffled=False):
        self.known, self.asked = {}, []
        for row in (row for dataset in datasets for row in dataset):
            x, y, width, height = row["boxes"][0]["bbox"]
            helpful = random.Random(row["image_id"]).choice(list(VISUAL_PROMPTS)) if shuffled else row["kind"]
            for prompt in VISUAL_PROMPTS:
                digest = image_digest(mark(row["image"], prompt, [(x, y, x + width, y + height)]))
                self.known[digest] = row["objects"], 0.97 if prompt == helpful else 0.6

    def reply(self, image, text):
        digest = image_digest(image)
        objects, skill = self.known[digest]
        is_right = random.Random(digest + text).random() < skill
        if subject := asked_object(text):
            return "Yes." if (subject in objects) == is_right else "No."
        return f"A {objects[0]} and a {objects[1] if is_right else 'toaster'}."

    def ask(self, requests, max_new_tokens):
        for image, prompts in requests:
            self.asked.append(prompts)
            yield [Reply(self.reply(image, text)) for text in prompts]


def save_encoder(folder, family="Siglip"):
    """Both halves of the real architecture, small and with random weights."""
    torch.manual_seed(0)
    small = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = getattr(transformers, f"{family}Config")(
        text_config=small, vision_config={**small, "image_size": 32, "patch_size": 8}
    )
    getattr(transformers, f"{family}Model")(config).save_pretrained(folder)
    size = {"height": 32, "width": 32}
    getattr(transformers, f"{family}ImageProcessor")(size=size, crop_size=size).save_pretrained(folder)
    return str(folder)
