"""What the rewards share: TRL's calling convention, and credit for a span of text."""

from collections.abc import Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

from trl_vlm_halluc.claims.replies import blank_reasoning
from trl_vlm_halluc.errors import InputError

Completions = Sequence[str | list[dict[str, Any]]]
Row = dict[str, Any]  # one caption's values of the columns


class Credit(NamedTuple):
    """The part of a reward that `caption[start:end]` earned. An empty span at the very end means the stop itself."""

    start: int
    end: int
    value: float


class Assessment(NamedTuple):
    total: float | None  # None is TRL's way to say that a reward does not apply
    credits: Sequence[Credit] = ()  # the parts of the total that belong to a span


class Lesson(Enum):
    """What the trainer can teach beside PPO, with a supervised loss."""

    ANSWERING = auto()
    STOPPING = auto()


def text_of(message: str | list[dict[str, Any]]) -> str:
    """The text of a prompt or completion. TRL gives plain text for some data sets and chat messages for others."""
    content = message if isinstance(message, str) else message[-1]["content"]
    return content if isinstance(content, str) else "".join(part.get("text") or "" for part in content)


class Reward:
    """A TRL reward function that declares what it needs and offers. Trainers log it under its class's name."""

    columns: tuple[str, ...] = ()  # of the data set, checked before training starts
    vocabulary: Any = None  # the classes that the log and the questions should use
    lessons: frozenset[Lesson] = frozenset()  # those that go with it by default
    follows_base_length = False  # whether it reads `base_words`, the base model's length for the prompt

    def __call__(self, completions: Completions, **kwargs: Any) -> list[float]:
        return self.score(self.captions(completions, kwargs), **kwargs)

    def prepare(self) -> None:
        """Load what it needs, so that a fault shows before the photos are labelled."""

    def assess(self, completions: Completions, **kwargs: Any) -> list[Assessment]:
        """What `VLMPPOTrainer` calls: the totals and their credit, from one reading of each caption."""
        return list(map(Assessment, self(completions, **kwargs)))

    def captions(self, completions: Completions, columns: dict[str, Any]) -> list[str]:
        for name in self.columns:
            if columns.get(name) is None:
                raise InputError(f"{type(self).__name__} needs the data set to have a column '{name}'.")
            if name != "image" and any(row is None or isinstance(row, str) for row in columns[name]):
                raise InputError(f"{type(self).__name__} needs a list of strings in every row of '{name}'.")
        return [blank_reasoning(text_of(completion)) for completion in completions]

    def score(self, captions: list[str], **columns: Any) -> list[float]:
        raise NotImplementedError
