"""The rewards of the paper. Each is one number for the whole caption."""

from collections.abc import Callable
from typing import Any

from trl_vlm_halluc.claims.listed import match_objects
from trl_vlm_halluc.errors import InputError
from trl_vlm_halluc.metrics import quality
from trl_vlm_halluc.metrics.text import words
from trl_vlm_halluc.objects import load_vocabulary
from trl_vlm_halluc.rewards.base import Reward


class ObjectF1Reward(Reward):
    """The F1 of a caption's objects against the photo's.

    The paper's enhanced reward is `ObjectF1Reward(meteor_weight=0.1, bertscore_weight=1.0)`. Those two terms compare
    the caption with the `references` column, and are 0 for a photo that has none.
    """

    def __init__(
        self,
        vocabulary: Any = None,
        meteor_weight: float = 0.0,
        bertscore_weight: float = 0.0,
        bertscore_model: str | None = None,
    ) -> None:
        self.vocabulary = load_vocabulary(vocabulary)
        self.meteor_weight, self.bertscore_weight = meteor_weight, bertscore_weight  # for a run's recipe.json
        model = {"model": bertscore_model} if bertscore_model else {}
        terms: list[tuple[float, Callable[[Any, Any], list[float]]]] = [
            (meteor_weight, lambda captions, references: quality.meteor(captions, references)),
            (bertscore_weight, lambda captions, references: quality.bertscore(captions, references, **model)),
        ]
        self.terms = [(weight, term) for weight, term in terms if weight]
        self.columns = ("objects", "references") if self.terms else ("objects",)

    def score(self, captions: list[str], **columns: Any) -> list[float]:
        pairs = zip(captions, columns["objects"], strict=True)
        rewards = [match_objects(caption, objects, self.vocabulary).f1 for caption, objects in pairs]
        for weight, term in self.terms:
            if rows := [row for row, references in enumerate(columns["references"]) if references]:
                values = term([captions[row] for row in rows], [columns["references"][row] for row in rows])
                for row, value in zip(rows, values, strict=True):
                    rewards[row] += weight * value
        return rewards


class ChairReward(Reward):
    """1 - CHAIRi, the paper's ablation. A caption that names nothing scores best, so recall falls."""

    columns = ("objects",)

    def __init__(self, vocabulary: Any = None) -> None:
        self.vocabulary = load_vocabulary(vocabulary)

    def score(self, captions: list[str], **columns: Any) -> list[float]:
        pairs = zip(captions, columns["objects"], strict=True)
        return [1 - match_objects(caption, objects, self.vocabulary).chair_i for caption, objects in pairs]


class LengthReward(Reward):
    """0 at `target_words`, falling evenly to -1 at no words and at twice as many. Add it to another reward."""

    def __init__(self, target_words: int = 80) -> None:
        if target_words < 1:
            raise InputError(f"target_words must be 1 or more, not {target_words}.")
        self.target_words = target_words

    def score(self, captions: list[str], **columns: Any) -> list[float]:
        return [-min(abs(len(words(caption)) / self.target_words - 1), 1.0) for caption in captions]
