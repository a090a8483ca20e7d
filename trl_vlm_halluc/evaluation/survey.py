"""Ask a model about each photo, in one view of it or in several."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import datasets

from trl_vlm_halluc.clients import Client, Reply, Request, Status, ask_all
from trl_vlm_halluc.data import ImageId
from trl_vlm_halluc.errors import InputError
from trl_vlm_halluc.evaluation.captioning import MORE_ROOM
from trl_vlm_halluc.evaluation.photos import undecoded_images
from trl_vlm_halluc.vision import ImageSource

type Views = Mapping[str, Callable[[ImageSource, int], ImageSource]]  # each makes a picture from a photo and its row
PLAIN = "none"
AS_IT_IS: Views = frozendict({PLAIN: lambda image, row: image})


@dataclass(frozen=True)
class Survey:
    """The `texts` of each photo of `dataset`. One request holds them all, so that a picture is encoded once."""

    dataset: datasets.Dataset
    texts: Sequence[Sequence[str]]
    max_new_tokens: int
    views: Views = AS_IT_IS

    def requests(self) -> Iterator[Request]:
        for row, (image, texts) in enumerate(zip(undecoded_images(self.dataset), self.texts, strict=True)):
            if texts:
                yield from (Request(show(image, row), texts) for show in self.views.values())

    def replies(self, client: Client, description: str) -> list[dict[str, list[Reply]]]:
        """For each photo, the replies by view."""
        total = sum(map(bool, self.texts)) * len(self.views)
        replies = ask_all(client, self.requests(), self.max_new_tokens, total=total, description=description)
        if replies and not any(reply.answered for own in replies for reply in own):
            status = replies[0][0].status
            hint = f" {MORE_ROOM}" if status == Status.TRUNCATED else ""
            raise InputError(f"{client.name} answered nothing: its first reply was {status}.{hint}")
        remaining = iter(replies)
        return [{view: next(remaining) if texts else [] for view in self.views} for texts in self.texts]

    def by_text(self, client: Client, description: str) -> dict[tuple[ImageId, str], dict[str, Reply]]:
        """The same replies, by image id and text, and then by view."""
        photos = zip(self.dataset["image_id"], self.texts, self.replies(client, description), strict=True)
        return {
            (image_id, text): {view: own[index] for view, own in replies.items()}
            for image_id, texts, replies in photos
            for index, text in enumerate(texts)
        }
