"""What may go to the Hub in place of local paths and file names."""

import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Any

logger = logging.getLogger(__name__)


def public_name(model: str) -> str:
    """What others know a model by. A snapshot in the Hub's cache has an id; any other folder only its name."""
    path = Path(model)
    if not path.is_absolute():
        return model
    if path.parent.name == "snapshots" and path.parents[1].name.startswith("models--"):
        return path.parents[1].name.removeprefix("models--").replace("--", "/")
    logger.warning(f"{model} is a local folder, so the upload calls it '{path.name}'. Others need its Hub id.")
    return path.name


def public_photos(photos: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    """Hashes and numbers let `eval` detect a training photo. An id that is a file name is private."""
    return [
        {**photo, "image_id": photo["image_id"] if isinstance(photo["image_id"], int) else None} for photo in photos
    ]
