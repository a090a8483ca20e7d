"""The paper's recipe on the training part of Karpathy's split of COCO, evaluated on its validation part.

python examples/karpathy_coco.py paper_f1 coco/ dataset_coco.json instances_train2014.json instances_val2014.json
"""

import json
import sys
from pathlib import Path

from trl_vlm_halluc import VLMPPOConfig, VLMPPOTrainer, load_images, read_recipe
from trl_vlm_halluc.rewards import load_rewards

recipe_path, photos, karpathy, *instances = sys.argv[1:]
recipe = read_recipe(recipe_path)
model = recipe.pop("model_name_or_path")
rewards = load_rewards(recipe.pop("reward_funcs"), recipe.pop("reward_kwargs", None))

dataset = load_images(photos, annotations=[karpathy, *instances])
split = {image["cocoid"]: image["split"] for image in json.loads(Path(karpathy).read_bytes())["images"]}


def part(name):
    return dataset.filter(lambda image_id: split.get(image_id) == name, input_columns="image_id")


trainer = VLMPPOTrainer(model, rewards, VLMPPOConfig("runs/karpathy", **recipe), part("train"), part("val"))
trainer.train()
print(trainer.evaluate())
