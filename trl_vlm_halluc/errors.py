"""Errors whose message tells the user what to change."""

import importlib
from collections.abc import Iterable
from types import ModuleType


class InputError(ValueError):
    """Bad input or set-up. The command prints the message alone, with no traceback."""


def listed(items: Iterable[object], limit: int = 10) -> str:
    """The first few items, for a message: "a, b, c and 7 more"."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + rest


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f"{error.name} is not installed. Install the '{extra}' extra: pip install '.[{extra}]' in the checkout."
        ) from error
