"""All that the pipeline knows of a benchmark."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from trl_vlm_halluc.clients import Reply
from trl_vlm_halluc.data import ImageId
from trl_vlm_halluc.evaluation.questions import QuestionSets
from trl_vlm_halluc.metrics import Tally

type Answers = Mapping[tuple[ImageId, str], Reply]  # by image id and text


@dataclass(frozen=True)
class Scores:
    results: dict[str, Any]  # entries of results.json
    captions: Tally | None = None
    photos: dict[ImageId, dict[str, Any]] = field(default_factory=dict)  # each caption with its mentions
    questions: dict[str, Tally] = field(default_factory=dict)
    records: dict[str, list[dict[str, Any]]] = field(default_factory=dict)  # JSON Lines files, by name


class Benchmark(ABC):
    """Of the benchmarks in one evaluation, one asks for captions."""

    prompts: Mapping[ImageId, str] = frozendict()  # the instruction for each photo's caption
    questions: QuestionSets = frozendict()
    settings: Mapping[str, Any] = frozendict()  # what else decides the scores
    notes: Sequence[str] = ()

    @abstractmethod
    def score(self, captions: Mapping[ImageId, str], answers: Answers) -> Scores:
        """`captions` has no refusal or other non-answer. `answers` has every reply, theirs too."""


def answer_text(reply: Reply) -> str:
    """A reply that is no answer has no text, or a refusal's "No, I can't" would be read as "no"."""
    return reply.text if reply.answered else ""
