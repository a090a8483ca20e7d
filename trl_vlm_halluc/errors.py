"""Errors whose message tells the user what to change."""

import importlib
import pkgutil
import sys
from collections.abc import Iterable
from types import ModuleType
from typing import Any


class InputError(ValueError):
    """Bad input or set-up. The command prints the message alone, with no traceback."""


def listed(items: Iterable[object], limit: int = 10) -> str:
    """The first few items, for a message: "a, b, c and 7 more"."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + rest


def needs_extra(extra: str) -> str:
    """The end of a message. It names the extra's own packages, so it is right however this one was installed."""
    from importlib.metadata import distributions

    ours = next(iter(distributions(name="trl-vlm-halluc")), None)
    marked = (requirement.partition("; ") for requirement in (ours and ours.requires) or ())
    packages = [package for package, _, marker in marked if marker == f'extra == "{extra}"']
    command = "".join(f' "{package}"' for package in packages)
    return f"needs the '{extra}' extra" + (command and f": pip install{command}")


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say what to install."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(f"{error.name} is not installed. This {needs_extra(extra)}") from error


def import_object(path: str, kind: str, built_in: Iterable[str]) -> Any:
    """A user's function or class, which a flag names as `module.name` in place of one of the `built_in` ones."""
    if "." not in path:
        raise InputError(f"Unknown {kind} '{path}'. Give one of {listed(built_in)}, or a path such as module.function.")
    sys.path.append(".")  # as TRL's scripts do, so that a file in the working directory is found
    try:
        return pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"The {kind} '{path}' could not be imported: {error}") from error
    finally:
        sys.path.remove(".")
