"""Ask a model the same things about each picture under every visual prompt."""

import logging
from collections.abc import Sequence
from functools import partial

from trl_vlm_halluc.bbvpe.visual_prompts import NONE, Box, Pool, mark
from trl_vlm_halluc.clients import Client, Reply
from trl_vlm_halluc.clients.api import MAX_SIDE, APIClient
from trl_vlm_halluc.evaluation.survey import Survey, Views
from trl_vlm_halluc.metrics import parse_answer
from trl_vlm_halluc.vision import ImageSource

logger = logging.getLogger(__name__)

MAX_ANSWER_TOKENS = 32  # one rambling reply holds up its whole batch


def as_shown(image: ImageSource, prompt: str, boxes: Sequence[Box], pool: Pool) -> ImageSource:
    """The picture for a model. Marked ones wait in memory by the batch, so they are no larger than an API takes."""
    return image if prompt == NONE or not boxes else mark(image, pool[prompt], boxes, MAX_SIDE)


def is_right(reply: Reply, question: str, label: str) -> bool:
    return reply.answered and parse_answer(reply.text, question) == label


def marked_views(boxes: Sequence[Sequence[Box]], pool: Pool) -> Views:
    """A view for each visual prompt, of a data set whose rows have these boxes."""

    def show(prompt: str, image: ImageSource, row: int) -> ImageSource:
        return as_shown(image, prompt, boxes[row], pool)

    return {prompt: partial(show, prompt) for prompt in pool}


def announce_calls(client: Client, surveys: Sequence[Survey]) -> None:
    """Say how many calls there will be, before any is paid for."""
    if isinstance(client, APIClient):
        calls = sum(client.count_calls(survey.requests(), survey.max_new_tokens) for survey in surveys)
        logger.warning(f"This takes {calls:,} calls to {client.name}, not counting those already answered.")
    else:  # a client of the user's own may be paid for too
        texts = sum(len(survey.views) * sum(map(len, survey.texts)) for survey in surveys)
        logger.warning(f"This asks {client.name} for {texts:,} replies.")
