"""What every client takes and gives."""

from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum
from itertools import islice
from typing import Any, NamedTuple, Protocol, Self

from trl_vlm_halluc.processes import shared
lazy from trl_vlm_halluc.clients.progress import with_progress

REASONING_TOKENS = 8192  # what a model that thinks may spend before it answers
SAMPLING_TEMPERATURE = 0.7


class Status(StrEnum):
    """How a reply ended. Only the first two are answers."""

    COMPLETE = "complete"
    TOKEN_LIMIT = "token_limit"  # used all the tokens that we allowed, as long captions do
    TRUNCATED = "truncated"  # cut short by something else: the context window, or reasoning that never ended
    REFUSED = "refused"
    FILTERED = "filtered"
    EMPTY = "empty"


class Reply(NamedTuple):
    text: str
    status: Status = Status.COMPLETE

    @property
    def answered(self) -> bool:
        """Whether the text may be scored. A refusal names no object, so it would pass for a faultless caption."""
        return self.status in (Status.COMPLETE, Status.TOKEN_LIMIT)


class Sampled(str):
    """A prompt whose reply is sampled, and not greedy. Being a text, it passes through any wrapper of a client."""

    draw: int  # another one gives another reply
    temperature: float

    def __new__(cls, text: str, draw: int, temperature: float = SAMPLING_TEMPERATURE) -> Self:
        self = super().__new__(cls, text)
        self.draw, self.temperature = draw, temperature
        return self


def temperature_of(prompt: str) -> float:
    return prompt.temperature if isinstance(prompt, Sampled) else 0


class Request(NamedTuple):
    """One picture and all that is asked about it, each prompt in a conversation of its own."""

    image: Any  # whatever `vision.open_image` takes, or None for text alone
    prompts: Sequence[str]


class Client(Protocol):
    """Anything with these members is a client, so a wrapper can change the picture and pass the request on."""

    name: str
    fingerprint: str  # changes whenever the replies may
    trained_on: Sequence[dict[str, Any]]  # the `image_id` and `digest` of each photo that a run was trained on

    def ask(self, requests: Iterable[Request], max_new_tokens: int) -> Iterator[list[Reply]]:
        """Yield each request's replies, in order, reading only a little ahead in `requests`."""
        ...


def ask_all(
    client: Client, requests: Iterable[Request], max_new_tokens: int, *, total: int, description: str
) -> list[list[Reply]]:
    """Every request's replies, with a progress bar."""

    def ask(part: slice) -> list[list[Reply]]:
        own = islice(requests, part.start, None, part.step)
        return with_progress(lambda some: client.ask(some, max_new_tokens), own, len(range(total)[part]), description)

    return shared(ask)
