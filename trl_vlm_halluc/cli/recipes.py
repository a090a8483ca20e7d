"""`--config`: a recipe as the defaults of a command's flags."""

import argparse
import json
from collections.abc import Callable, Iterator
from typing import Any

from trl_vlm_halluc.recipes import read_recipe


def apply_recipe(args: argparse.Namespace, add_arguments: Callable[[argparse.ArgumentParser], None]) -> list[str]:
    """Fill what the command line leaves out from its `--config`. Returns the keys that the command lacks, as flags."""
    if not args.config:
        return []
    parser = argparse.ArgumentParser(prog=args.config, usage=argparse.SUPPRESS, allow_abbrev=False, add_help=False)
    add_arguments(parser)
    for action in parser._actions:
        action.required = False  # the command line has given it
    from_recipe, others = parser.parse_known_args(list(_flags(read_recipe(args.config), parser)))
    for name, value in vars(from_recipe).items():
        if getattr(args, name) == parser.get_default(name) and f"--{name}" not in getattr(args, "flags_given", ()):
            setattr(args, name, value)
    return others


def _flags(recipe: dict[str, Any], parser: argparse.ArgumentParser) -> Iterator[str]:
    """A recipe goes through the parser of the flags, so it gets the same types and the same errors."""
    switches = {action.dest: action.option_strings for action in parser._actions if action.nargs == 0}
    for name, value in recipe.items():
        if name in switches and isinstance(value, bool):
            yield from switches[name][:1] if value else switches[name][1:]  # the second is --no-NAME, if it exists
        elif isinstance(value, list):
            yield from (f"--{name}", *map(str, value))
        elif value is not None:
            yield f"--{name}={json.dumps(value) if isinstance(value, dict) else value}"
