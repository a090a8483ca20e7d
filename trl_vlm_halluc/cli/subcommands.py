"""A command with subcommands, each in the module `COMMAND_NAME` with `add_arguments(parser)` and `run(args)`."""

import argparse
import importlib
from collections.abc import Mapping
from types import ModuleType


def subcommand(command: str, name: str) -> ModuleType:
    return importlib.import_module(f"trl_vlm_halluc.cli.{command}_{name}")


def add_subcommands(parser: argparse.ArgumentParser, command: str, summaries: Mapping[str, str], metavar: str) -> None:
    subparsers = parser.add_subparsers(dest="subcommand", required=True, metavar=metavar)
    for name, summary in summaries.items():
        own = subparsers.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        subcommand(command, name).add_arguments(own)
