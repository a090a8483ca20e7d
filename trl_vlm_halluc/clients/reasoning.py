"""From what a model wrote to a `Reply`: its reasoning is removed, and does not count against the answer's tokens."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from trl_vlm_halluc.claims.replies import is_refusal, without_reasoning
from trl_vlm_halluc.clients.base import REASONING_TOKENS, Reply, Status
from trl_vlm_halluc.errors import InputError

CHARACTERS_PER_TOKEN = 4
# Some chat templates open the reasoning themselves, so that cut short it has no tag at all. This is how it starts.
_MUSING = re.compile(
    r"(?:okay|ok|alright|hmm+|so|got it|first),? (?:so |now |let|i\b|the user)"
    r"|(?:let me|let['’]s|i need to|we need to|the user (?:wants|asks|is asking|has)|thinking process)\b",
    re.IGNORECASE,
)


class Draft(NamedTuple):
    """A reply as a model gave it."""

    text: str
    status: Status = Status.COMPLETE  # TOKEN_LIMIT if it ran out of tokens, on whatever it spent them
    tokens: int | None = None  # with those of its reasoning
    reasoning_tokens: int | None = None
    reasoning: str | None = None  # if sent apart from `text`; "" if hidden


@dataclass
class Reasoning:
    """What a client has learnt of how its model thinks.

    A model gets `room` on top of the limit only once it is seen to need it. Any other stops exactly at the limit.
    """

    room: int = REASONING_TOKENS
    thinks: bool = False
    _opens_in_prompt: bool = False

    def __post_init__(self) -> None:
        if self.room < 0:
            raise InputError(f"reasoning_tokens cannot be {self.room}.")

    @property
    def first_room(self) -> int:
        return self.room if self.thinks else 0

    def read(self, draft: Draft, limit: int, room: int) -> Reply | None:
        """The reply in a draft that was allowed `limit + room` tokens. None means: ask again, with `self.room`."""
        text = draft.text.strip()
        answer = without_reasoning(text)
        if draft.status not in (Status.COMPLETE, Status.TOKEN_LIMIT):
            return Reply(answer or "", draft.status)
        has_reasoned = answer != text or draft.reasoning is not None or bool(draft.reasoning_tokens)
        self.thinks |= has_reasoned
        self._opens_in_prompt |= "</think>" in text and "<think>" not in text

        ran_out = draft.status == Status.TOKEN_LIMIT
        if ran_out and not has_reasoned and (self._opens_in_prompt or _MUSING.match(text)):
            answer = None
        tokens = _answer_tokens(draft, answer or "", has_reasoned)
        # Servers' counts can be a few tokens off.
        if answer is None or (ran_out and (not answer or (tokens is not None and tokens < 0.9 * limit))):
            return None if ran_out and self.room and not room else Reply(answer or "", Status.TRUNCATED)
        if not answer or is_refusal(answer):
            return Reply(answer, Status.REFUSED if answer else Status.EMPTY)
        if room and (length := tokens or len(answer) / CHARACTERS_PER_TOKEN) > limit:
            return Reply(_start(answer, limit / length), Status.TOKEN_LIMIT)
        return Reply(answer, draft.status)


def _answer_tokens(draft: Draft, answer: str, has_reasoned: bool) -> float | None:
    """As the server counted them, or else by the answer's share of all that was written."""
    if not has_reasoned:
        return draft.tokens
    if draft.tokens is not None and draft.reasoning_tokens:
        return draft.tokens - draft.reasoning_tokens
    by_length = len(answer) / CHARACTERS_PER_TOKEN
    if draft.tokens is None or not answer:
        return by_length
    share = len(answer) / (len(draft.text) + len(draft.reasoning or ""))
    return min(share * draft.tokens, by_length)  # the share is too high where reasoning is hidden or summarised


def _start(text: str, share: float) -> str:
    """That share of a text, in whole words where it has spaces."""
    return text[: int(share * len(text)) + 1].rsplit(maxsplit=1)[0]
