"""AMBER: describe each of its photos, and answer its questions about them."""

from collections.abc import Mapping

import datasets

from trl_vlm_halluc.data import ImageId
from trl_vlm_halluc.errors import InputError, listed
from trl_vlm_halluc.evaluation.benchmarks.base import Answers, Benchmark, Scores, answer_text
from trl_vlm_halluc.evaluation.photos import PhotoIndex
from trl_vlm_halluc.metrics import score_amber
from trl_vlm_halluc.metrics.amber.files import AmberData
from trl_vlm_halluc.metrics.amber.questions import GROUPS
from trl_vlm_halluc.storage import short_digest


def amber_photos(dataset: datasets.Dataset, data: AmberData) -> datasets.Dataset:
    """Those of the photos that are AMBER's, with its file names as ids and its `objects`."""
    photos = list(data.descriptions.values())
    rows = PhotoIndex(dataset).find(photo.image for photo in photos)
    found = {row: photo for row, photo in zip(rows, photos, strict=True) if row is not None}
    if not found:
        raise InputError(f"None of these photos is AMBER's, which are {listed((own.image for own in photos), 2)}.")
    dataset = dataset.select(found).select_columns("image")
    dataset = dataset.add_column("image_id", [photo.image for photo in found.values()])
    return dataset.add_column("objects", [photo.truth for photo in found.values()])


class Amber(Benchmark):
    def __init__(self, dataset: datasets.Dataset, data: AmberData, prompt: str | None, questions: bool) -> None:
        images, self.data = set(dataset["image_id"]), data
        self.ids = {photo.image: key for key, photo in data.descriptions.items() if photo.image in images}
        self.prompts = {image: prompt or data.descriptions[key].text for image, key in self.ids.items()}
        self.asked = {key: own for key, own in data.questions.items() if questions and own.image in images}
        self.questions = {
            name: rows
            for name, dimensions in GROUPS.items()
            if (rows := [own._asdict() for own in self.asked.values() if own.dimension in dimensions])
        }
        words = [data.descriptions, data.relations, sorted(data.safe_words)]
        self.settings = {"benchmark": "AMBER", "protocol": "amber", "vocabulary": short_digest(words)}
        if len(images) < len(data.descriptions):
            self.notes = [
                f"Only {len(images)} of AMBER's {len(data.descriptions)} photos are scored, so the scores cannot be "
                "compared with published ones."
            ]

    def score(self, captions: Mapping[ImageId, str], answers: Answers) -> Scores:
        responses = {key: answer_text(answers[image, self.prompts[image]]) for image, key in self.ids.items()}
        responses |= {key: answer_text(answers[own.image, own.text]) for key, own in self.asked.items()}
        result = score_amber(responses, self.data, partial=True)
        return Scores(
            {"amber": result.summary(), "chair": {"vocabulary": "AMBER"}},
            result.generative,
            {match.photo.image: match.row() for match in result.matches.values()},
            {name: own.tally for name, own in result.discriminative.items()},
            {"amber_responses.jsonl": [{"id": key, "response": text} for key, text in responses.items()]},
        )
