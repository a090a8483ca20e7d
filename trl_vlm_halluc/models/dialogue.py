"""What a model is asked about a photo: a text, or TRL's chat messages."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from trl_vlm_halluc.errors import InputError

type Instruction = str | Sequence[Mapping[str, Any]]
ROLES = ("system", "user", "assistant")


class Dialogue(tuple[dict[str, Any], ...]):
    """Chat messages of one text part each. In one user message, the photo comes before the text."""

    def __hash__(self) -> int:
        return hash(json.dumps(self))

    @property
    def text(self) -> str:
        return "\n".join(message["content"][-1]["text"] for message in self)


def dialogue(instruction: Instruction, soft_prompt: str = "") -> Dialogue:
    """The photo goes in the message with an image part, or else in the user's first. `soft_prompt` follows it."""
    messages = [{"role": "user", "content": instruction}] if isinstance(instruction, str) else instruction
    try:
        roles = [message["role"] for message in messages]
        contents = [_parts(message["content"]) for message in messages]
        kinds = [[part["type"] for part in parts] for parts in contents]
        texts = ["".join(part["text"] for part in parts if part["type"] == "text") for parts in contents]
    except (KeyError, TypeError) as error:
        raise InputError(f"A prompt is a text, or messages with a role and a content, not {instruction!r}.") from error
    if set(roles) - set(ROLES) or roles[-1:] != ["user"]:
        raise InputError(f"A prompt's roles are {', '.join(ROLES)}, and the user speaks last. This one has {roles}.")
    others = [(index, kind) for index, row in enumerate(kinds) for kind in row if kind != "text"]
    if [(roles[index], kind) for index, kind in others] not in ([], [("user", "image")]):
        raise InputError("Besides text, a prompt may have one image part, in a user message. It stands for the photo.")

    turns = [{"role": role, "content": _parts(text)} for role, text in zip(roles, texts, strict=True)]
    shown = others[0][0] if others else roles.index("user")
    turns[shown]["content"] = [{"type": "image"}, *_parts(soft_prompt + texts[shown])]
    return Dialogue(turns)


def plain_text(instruction: Instruction, model_type: str) -> str:
    """For a model with no chat template."""
    if len(messages := dialogue(instruction)) > 1:
        raise InputError(f"This '{model_type}' model has no chat template, so it takes no system message or dialogue.")
    return messages.text


def _parts(content: Any) -> Any:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content
