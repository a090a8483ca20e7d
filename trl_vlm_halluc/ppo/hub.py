"""Upload a run from an allow-list. Logs and checkpoints hold local paths and users' text, and stay where they are."""

import json
import logging
from pathlib import Path
from typing import Any

from huggingface_hub import CommitOperationAdd

from trl_vlm_halluc.models import saved
from trl_vlm_halluc.ppo import run_folder

logger = logging.getLogger(__name__)


def public_name(base_model: str) -> str:
    """What others know a base model by. A snapshot in the Hub's cache has an id; any other folder only its name."""
    path = Path(base_model)
    if not path.is_absolute():
        return base_model
    if path.parent.name == "snapshots" and path.parents[1].name.startswith("models--"):
        return path.parents[1].name.removeprefix("models--").replace("--", "/")
    logger.warning(f"The base model is a local folder, so the upload calls it '{path.name}'. Give base_model=HUB_ID.")
    return path.name


def public_files(folder: Path, base_model: str, card: str) -> list[CommitOperationAdd]:
    config: dict[str, Any] = {**(saved.read_policy_config(folder) or {}), "base_model": base_model}
    # Digests and numbers let `eval` detect a training photo. An id that is a file name is private.
    photos = [
        {**photo, "image_id": photo["image_id"] if isinstance(photo["image_id"], int) else None}
        for photo in saved.training_images(folder)
    ]
    contents = {
        saved.CONFIG_FILE: json.dumps(config, indent=2).encode(),
        saved.TRAINING_IMAGES_FILE: json.dumps(photos).encode(),
        "README.md": card.encode(),
    }
    for name in (saved.WEIGHTS_FILE, run_folder.CRITIC_FILE, run_folder.RECIPE_FILE):
        contents[name] = (folder / name).read_bytes()
    return [CommitOperationAdd(name, content) for name, content in contents.items()]
