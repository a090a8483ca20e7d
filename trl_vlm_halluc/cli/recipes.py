"""`--config`: a recipe as flags, so that it gets the same types and the same errors."""

import argparse
import json
from collections.abc import Iterator, Sequence

lazy from trl_vlm_halluc.recipes import read_recipe


def recipe_flags(recipe: str, parser: argparse.ArgumentParser, words: Sequence[str]) -> Iterator[str]:
    """The recipe's flags that the command line's `words` do not give."""
    given = {word.partition("=")[0] for word in words}
    own = parser._option_string_actions
    # One recipe serves all the steps of a command, and each takes its own keys.
    of_other_steps = {flag for step in parser.get_default("steps") for flag in step._option_string_actions} - set(own)
    for name, value in read_recipe(recipe).items():
        if (flag := f"--{name}") in given or flag in of_other_steps or value is None:
            continue
        if flag in own and own[flag].nargs == 0 and isinstance(value, bool):
            if value or isinstance(own[flag], argparse.BooleanOptionalAction):
                yield flag if value else f"--no-{name}"
        elif isinstance(value, list):
            yield from (flag, *map(str, value))
        else:
            yield f"{flag}={json.dumps(value) if isinstance(value, dict) else value}"
