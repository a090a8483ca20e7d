"""The parsers of commands. One with subcommands has each in the module `COMMAND_NAME`."""

import argparse
import importlib
from collections.abc import Mapping, Sequence
from types import ModuleType
lazy import difflib

from trl_vlm_halluc.errors import InputError, listed


def add_command(subparsers: argparse._SubParsersAction, name: str, summary: str) -> argparse.ArgumentParser:
    parser = subparsers.add_parser(name, help=summary, description=summary, allow_abbrev=False)
    parser.set_defaults(parser=parser, steps=())
    return parser


def subcommand(command: str, name: str) -> ModuleType:
    return importlib.import_module(f"trl_vlm_halluc.cli.{command}_{name}")


def add_subcommands(parser: argparse.ArgumentParser, command: str, summaries: Mapping[str, str], metavar: str) -> None:
    subparsers = parser.add_subparsers(dest="subcommand", required=True, metavar=metavar)
    for name, summary in summaries.items():
        own = add_command(subparsers, name, summary)
        own.set_defaults(steps=subparsers.choices.values())
        subcommand(command, name).add_arguments(own)


def unknown_flags(words: Sequence[str], *parsers: argparse.ArgumentParser) -> InputError:
    names = [word.partition("=")[0] for word in words if word.startswith("--")] or words
    close = difflib.get_close_matches(names[0], [flag for own in parsers for flag in own._option_string_actions], 1)
    hint = f"Did you mean {close[0]}?" if close else "See --help."
    return InputError(f"Unknown flags or recipe keys: {listed(names)}. {hint}")
