"""What the rewards share: TRL's calling convention, and credit for a span of text."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from trl_vlm_halluc.claims.replies import blank_reasoning
from trl_vlm_halluc.errors import InputError

Completions = Sequence[str | list[dict[str, Any]]]
Column = Sequence[Sequence[str]]


class Credit(NamedTuple):
    """The part of a reward that `caption[start:end]` earned. An empty span at the very end means the stop itself."""

    start: int
    end: int
    value: float


def text_of(message: str | list[dict[str, Any]]) -> str:
    """The text of a prompt or completion. TRL gives plain text for some data sets and chat messages for others."""
    content = message if isinstance(message, str) else message[-1]["content"]
    return content if isinstance(content, str) else "".join(part.get("text") or "" for part in content)


class Reward:
    """A TRL reward function that reads columns of the data set. Trainers log it under its class's name."""

    columns: tuple[str, ...] = ()  # checked before training starts

    def __call__(self, completions: Completions, **kwargs: Any) -> list[float]:
        return self.score(self.captions(completions, kwargs), **kwargs)

    def captions(self, completions: Completions, columns: dict[str, Any]) -> list[str]:
        for name in self.columns:
            if columns.get(name) is None:
                raise InputError(f"{type(self).__name__} needs the data set to have a column '{name}'.")
            if any(row is None or isinstance(row, str) for row in columns[name]):
                raise InputError(f"{type(self).__name__} needs a list of strings in every row of '{name}'.")
        return [blank_reasoning(text_of(completion)) for completion in completions]

    def score(self, captions: list[str], **columns: Any) -> list[float]:
        raise NotImplementedError
