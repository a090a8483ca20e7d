"""The files of a trained policy. This module imports no torch, so a run can be inspected at once.

They are not PEFT's files on purpose: PEFT would load a soft prompt at the wrong position, and say nothing.
"""

import json
from pathlib import Path
from typing import Any, NamedTuple

from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError, HfHubHTTPError, HFValidationError

from trl_vlm_halluc.errors import InputError
from trl_vlm_halluc.storage import StrPath

FORMAT_VERSION = 1
CONFIG_FILE = "policy_config.json"
WEIGHTS_FILE = "policy.safetensors"
EXPORT_FILE = "export_config.json"
TRAINING_IMAGES_FILE = "training_images.json"


def find_file(source: StrPath, name: str, revision: str | None = None) -> Path | None:
    """A file of a local folder or of a Hub repository, if it has one."""
    if Path(source).is_dir():
        return path if (path := Path(source) / name).is_file() else None
    try:
        return Path(hf_hub_download(str(source), name, revision=revision))
    except EntryNotFoundError, HfHubHTTPError, HFValidationError:
        return None


def read_json(source: StrPath, name: str, revision: str | None = None) -> Any:
    path = find_file(source, name, revision)
    try:
        return path and json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error}") from error


def read_policy_config(source: StrPath, revision: str | None = None) -> dict[str, Any] | None:
    """The description of a trained policy, or None for a plain model."""
    config = read_json(source, CONFIG_FILE, revision)
    if config is not None:
        check_format(config, FORMAT_VERSION, source)
    return config


def check_format(config: Any, version: int, source: StrPath) -> None:
    if (stored := config.get("format_version") if isinstance(config, dict) else None) != version:
        raise InputError(
            f"{source} has format version {stored}, and this release reads {version}. Upgrade trl-vlm-halluc."
        )


def training_image(image_id: Any, photo: Any) -> dict[str, Any]:
    """An entry of `TRAINING_IMAGES_FILE`, from the result of `summarize` or `check_photos`."""
    return {"image_id": image_id, "digest": photo.digest, "perceptual_hash": photo.perceptual_hash}


def training_images(model_name_or_path: StrPath, revision: str | None = None) -> list[dict[str, Any]]:
    """The `image_id` and `digest` of each photo that a run was trained on. A base model has none."""
    return read_json(model_name_or_path, TRAINING_IMAGES_FILE, revision) or []


class Training(NamedTuple):
    """What a run, or the export of one, says of its training."""

    config: dict[str, Any] | None  # of the adapter. An export and a base model have none
    image_splitting: bool
    images: list[dict[str, Any]]
    max_image_tokens: int | None = None


def read_training(source: StrPath, revision: str | None = None) -> Training:
    config = read_policy_config(source, revision)
    if not (settings := config or read_json(source, EXPORT_FILE, revision)):
        return Training(None, False, [])
    images = training_images(source, revision)
    return Training(config, settings["image_splitting"], images, settings.get("max_image_tokens"))
