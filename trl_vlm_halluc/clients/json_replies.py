"""Reading the JSON that a judging model was asked for."""

import json
import logging
from collections.abc import Mapping
from typing import Any

from trl_vlm_halluc.claims.replies import without_reasoning
from trl_vlm_halluc.clients.base import Reply, Status
from trl_vlm_halluc.data import ImageId
from trl_vlm_halluc.errors import InputError, listed

logger = logging.getLogger(__name__)


class NoVerdict(Exception):
    """The reply cannot be used. The message is its status, or "unreadable"."""


def json_object(reply: Reply) -> dict[str, Any]:
    """The last JSON object in a finished reply, which may have prose, drafts or a code fence around it."""
    if reply.status != Status.COMPLETE:
        raise NoVerdict(reply.status)
    if (text := without_reasoning(reply.text)) is None:
        raise NoVerdict(Status.TRUNCATED)
    found, position = None, 0
    while (position := text.find("{", position)) >= 0:
        try:
            found, position = json.JSONDecoder().raw_decode(text, position)
        except json.JSONDecodeError:
            position += 1
    if found is None:
        raise NoVerdict("unreadable")
    return found


def report_unscored(unscored: Mapping[ImageId, str], total: int, model: str) -> None:
    """Images without a verdict are left out, never counted as faultless."""
    names = listed(f"{image_id} ({reason})" for image_id, reason in unscored.items())
    if len(unscored) == total:
        raise InputError(f"{model} gave no usable verdict on any image: {names}.")
    if unscored:
        logger.warning(f"{model} gave no usable verdict on {len(unscored)} of {total} images, left out here: {names}.")
