"""Upload a run from an allow-list. Logs and checkpoints hold local paths and users' text, and stay where they are."""

import json
from pathlib import Path
from typing import Any

from huggingface_hub import CommitOperationAdd

from trl_vlm_halluc.models import saved
from trl_vlm_halluc.ppo import run_folder
from trl_vlm_halluc.publishing import public_photos


def public_files(folder: Path, base_model: str, card: str) -> list[CommitOperationAdd]:
    config: dict[str, Any] = {**(saved.read_policy_config(folder) or {}), "base_model": base_model}
    photos = public_photos(saved.training_images(folder))
    contents = {
        saved.CONFIG_FILE: json.dumps(config, indent=2).encode(),
        saved.TRAINING_IMAGES_FILE: json.dumps(photos).encode(),
        "README.md": card.encode(),
    }
    for name in (saved.WEIGHTS_FILE, run_folder.CRITIC_FILE, run_folder.RECIPE_FILE):
        contents[name] = (folder / name).read_bytes()
    return [CommitOperationAdd(name, content) for name, content in contents.items()]
