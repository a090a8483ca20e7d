"""Yes-or-no questions beside the captions. A policy that only ever describes learns to describe when asked one."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from trl_vlm_halluc.metrics.pope_questions import presence_question
from trl_vlm_halluc.models.packing import Prompt
from trl_vlm_halluc.models.policy import Photo, Policy
from trl_vlm_halluc.objects import Vocabulary
from trl_vlm_halluc.rollouts.episodes import Draw, Photos, random


class Question(NamedTuple):
    prompt: Prompt
    answer_ids: list[int]  # the tokens that may begin a right answer


class Quiz:
    """Asks about one class that is in a photo and one that is not. Photos with no `objects` get no questions."""

    def __init__(self, photos: Photos, vocabulary: Vocabulary, policy: Policy, weight: float, seed: int) -> None:
        self.vocabulary, self.policy, self.weight, self.seed = vocabulary, policy, weight, seed
        self.answer_ids = [policy.family.first_tokens(word) for word in ("yes", "no")]
        labels = photos.dataset["objects"] if weight and "objects" in photos.dataset.column_names else []
        self.frequency = Counter(name for objects in labels for name in vocabulary.classes_of(objects))

    def questions(self, visit: int, row: dict[str, Any], photo: Photo) -> list[Question]:
        present = self.vocabulary.classes_of(row.get("objects"))
        absent = sorted(self.frequency.keys() - present - self.vocabulary.classes_of(row.get("uncertain_objects")))
        if not present or not absent:
            return []
        # Absent classes are drawn as often as they occur, so that a class's name says little about the answer.
        counts = np.array([self.frequency[name] for name in absent])
        rng = random(self.seed, Draw.QUESTIONS, visit)
        names = rng.choice(sorted(present)), rng.choice(absent, p=counts / counts.sum())
        prompts = [self.policy.prompt(photo, presence_question(name)) for name in names]
        return list(map(Question, prompts, self.answer_ids, strict=True))
