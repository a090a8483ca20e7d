"""What the configs share: fields that are also flags, and checks of their values."""

from collections.abc import Callable
from dataclasses import field
from typing import Any, NamedTuple

from trl_vlm_halluc.errors import InputError


def setting(default: Any, help: str, **metadata: Any) -> Any:
    """A documented dataclass field, which is also a command-line flag."""
    metadata["help"] = help
    if isinstance(default, list):
        return field(default_factory=default.copy, metadata=metadata)
    return field(default=default, metadata=metadata)


class Rule(NamedTuple):
    """What a value must be. None always passes: it stands for a default."""

    wording: str
    holds: Callable[[Any], bool]

    def check(self, config: Any, names: str) -> None:
        for name in names.split():
            if (value := getattr(config, name)) is not None and not self.holds(value):
                raise InputError(f"{name} must be {self.wording}, not {value!r}.")


POSITIVE = Rule("above 0", lambda value: value > 0)
NOT_NEGATIVE = Rule("0 or more", lambda value: value >= 0)
SHARE = Rule("from 0 to 1", lambda value: 0 <= value <= 1)


def one_of(*choices: str) -> Rule:
    return Rule(" or ".join(choices), choices.__contains__)
