"""`router`: one subcommand for each step, in the module `router_STEP`."""

import argparse

from trl_vlm_halluc.cli.flags import check_data_arguments
from trl_vlm_halluc.cli.subcommands import add_subcommands, subcommand
from trl_vlm_halluc.errors import InputError

STEPS = {
    "collect": "Score every visual prompt on every photo, by asking the model.",
    "train": "Train a router on those scores.",
    "eval": "Compare the router with no prompt, a random one, the best fixed one and the oracle.",
    "apply": "Mark photos as the router chooses.",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_subcommands(parser, "router", STEPS, "STEP")


def run(args: argparse.Namespace) -> None:
    if hasattr(args, "model_name_or_path") and not args.model_name_or_path:
        raise InputError("Give --model_name_or_path, as a flag or in the recipe.")
    if hasattr(args, "images"):
        check_data_arguments(args)
    subcommand("router", args.subcommand).run(args)
