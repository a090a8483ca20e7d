"""Ask a model the same things about each picture under every visual prompt."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import datasets

from trl_vlm_halluc.bbvpe.visual_prompts import NONE, Box, Pool, mark
from trl_vlm_halluc.clients import Client, Reply, Request, Status, ask_all
from trl_vlm_halluc.clients.api import MAX_SIDE, APIClient
from trl_vlm_halluc.data import ImageId
from trl_vlm_halluc.errors import InputError
from trl_vlm_halluc.evaluation.captioning import MORE_ROOM
from trl_vlm_halluc.evaluation.photos import undecoded_images
from trl_vlm_halluc.metrics import parse_answer
from trl_vlm_halluc.vision import ImageSource

logger = logging.getLogger(__name__)

MAX_ANSWER_TOKENS = 32  # one rambling reply holds up its whole batch


def as_shown(image: ImageSource, prompt: str, boxes: Sequence[Box], pool: Pool) -> ImageSource:
    """The picture for a model. Marked ones wait in memory by the batch, so they are no larger than an API takes."""
    return image if prompt == NONE or not boxes else mark(image, pool[prompt], boxes, MAX_SIDE)


def is_right(reply: Reply, question: str, label: str) -> bool:
    return reply.answered and parse_answer(reply.text, question) == label


@dataclass(frozen=True)
class Survey:
    """The `texts` of each photo of `dataset`, under each prompt of `pool`."""

    dataset: datasets.Dataset
    boxes: Sequence[Sequence[Box]]
    pool: Pool
    texts: Sequence[Sequence[str]]
    max_new_tokens: int

    def requests(self) -> Iterator[Request]:
        for image, boxes, texts in zip(undecoded_images(self.dataset), self.boxes, self.texts, strict=True):
            if texts:
                yield from (Request(as_shown(image, prompt, boxes, self.pool), texts) for prompt in self.pool)

    def replies(self, client: Client, description: str) -> list[dict[str, list[Reply]]]:
        """For each photo, the replies by visual prompt."""
        total = sum(map(bool, self.texts)) * len(self.pool)
        replies = ask_all(client, self.requests(), self.max_new_tokens, total=total, description=description)
        if replies and not any(reply.answered for own in replies for reply in own):
            status = replies[0][0].status
            hint = f" {MORE_ROOM}" if status == Status.TRUNCATED else ""
            raise InputError(f"{client.name} answered nothing: its first reply was {status}.{hint}")
        remaining = iter(replies)
        return [{prompt: next(remaining) if texts else [] for prompt in self.pool} for texts in self.texts]

    def by_text(self, client: Client, description: str) -> dict[tuple[ImageId, str], dict[str, Reply]]:
        """The same replies, by image id and text, and then by visual prompt."""
        photos = zip(self.dataset["image_id"], self.texts, self.replies(client, description), strict=True)
        return {
            (image_id, text): {prompt: own[index] for prompt, own in replies.items()}
            for image_id, texts, replies in photos
            for index, text in enumerate(texts)
        }


def announce_calls(client: Client, surveys: Sequence[Survey]) -> None:
    """Say how many calls there will be, before any is paid for."""
    if isinstance(client, APIClient):
        calls = sum(client.count_calls(survey.requests(), survey.max_new_tokens) for survey in surveys)
        logger.warning(f"This takes {calls:,} calls to {client.name}, not counting those already answered.")
    else:  # a client of the user's own may be paid for too
        texts = sum(len(survey.pool) * sum(map(len, survey.texts)) for survey in surveys)
        logger.warning(f"This asks {client.name} for {texts:,} replies.")
