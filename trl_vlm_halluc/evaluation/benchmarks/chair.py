"""CHAIR: caption each photo, and hold the objects that are named against its labels."""

from collections.abc import Mapping

import datasets

from trl_vlm_halluc.data import ImageId
from trl_vlm_halluc.evaluation.benchmarks.base import Answers, Benchmark, Scores
from trl_vlm_halluc.evaluation.questions import labels_by_image
from trl_vlm_halluc.metrics import ChairResult, score_chair
from trl_vlm_halluc.objects import Vocabulary
from trl_vlm_halluc.storage import short_digest


class Chair(Benchmark):
    def __init__(self, dataset: datasets.Dataset, prompts: Mapping[ImageId, str], vocabulary: Vocabulary) -> None:
        self.prompts, self.vocabulary = prompts, vocabulary
        self.objects, self.uncertain = labels_by_image(dataset)
        self.settings = {
            "protocol": vocabulary.protocol,
            "vocabulary": short_digest([vocabulary.name, vocabulary.classes]),
        }

    def result(self, captions: Mapping[ImageId, str]) -> ChairResult:
        objects, uncertain = ([labels[key] for key in captions] for labels in (self.objects, self.uncertain))
        texts = list(captions.values())
        return score_chair(texts, objects, list(captions), uncertain=uncertain, vocabulary=self.vocabulary)

    def score(self, captions: Mapping[ImageId, str], answers: Answers) -> Scores:
        result = self.result(captions)
        return Scores({"chair": result.summary()}, result.tally, dict(zip(captions, result.per_caption(), strict=True)))
