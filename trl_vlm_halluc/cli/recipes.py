"""`--config`: a recipe as the defaults of a command's flags."""

import argparse
import json
from collections.abc import Callable

from trl_vlm_halluc.recipes import read_recipe


def apply_recipe(args: argparse.Namespace, add_arguments: Callable[[argparse.ArgumentParser], None]) -> list[str]:
    """Fill what `args` leaves unset from its `--config`. Returns the keys that the command lacks, as flags."""
    if not args.config:
        return []
    parser = argparse.ArgumentParser(prog=args.config, usage=argparse.SUPPRESS, allow_abbrev=False, add_help=False)
    add_arguments(parser)
    from_recipe, others = parser.parse_known_args(recipe_flags(args.config))
    for name, value in vars(from_recipe).items():
        if getattr(args, name) == parser.get_default(name):
            setattr(args, name, value)
    return others


def recipe_flags(path: str) -> list[str]:
    """A recipe goes through the parser of the flags, so it gets the same types and the same errors."""
    flags = []
    for name, value in read_recipe(path).items():
        if isinstance(value, list):
            flags += [f"--{name}", *map(str, value)]
        elif value is not None:
            flags.append(f"--{name}={json.dumps(value) if isinstance(value, dict) else value}")
    return flags
