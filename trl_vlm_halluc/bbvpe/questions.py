"""The six presence questions that score a visual prompt on a picture."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain

import datasets

from trl_vlm_halluc.evaluation.questions import labels_by_image
from trl_vlm_halluc.metrics import build_pope_questions

PER_LABEL = 3
_PLACES = ("in the image", "in this picture", "in this photo")


def presence_questions(dataset: datasets.Dataset, seed: int) -> list[dict[str, str]]:
    """For each photo, three questions labelled "yes" and three "no", or none if its labels allow no pair.

    The absent objects are taken from POPE's three settings in turn.
    """
    settings = build_pope_questions(*labels_by_image(dataset), num_images=None, objects_per_image=PER_LABEL, seed=seed)
    texts = defaultdict(list)
    for row in chain.from_iterable(zip(*settings.values(), strict=True)):
        texts[row["image"], row["label"]].append(row["text"])
    return [
        {text: label for label in ("yes", "no") for text in _three(texts[image_id, label])}
        for image_id in dataset["image_id"]
    ]


def _three(questions: Sequence[str]) -> list[str]:
    """With fewer objects, one is asked about again in other words, so that "yes" and "no" weigh the same."""
    distinct = list(dict.fromkeys(questions))
    return [text.replace(_PLACES[0], place) for place in _PLACES for text in distinct][:PER_LABEL]
