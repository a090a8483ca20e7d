"""`router`: one subcommand for each step, in the module `router_STEP`."""

import argparse

from trl_vlm_halluc.cli.flags import check_data_arguments
from trl_vlm_halluc.cli.recipes import apply_recipe
from trl_vlm_halluc.cli.subcommands import add_subcommands, subcommand
from trl_vlm_halluc.errors import InputError, listed

STEPS = {
    "collect": "Score every visual prompt on every photo, by asking the model.",
    "train": "Train a router on those scores.",
    "eval": "Compare the router with no prompt, a random one, the best fixed one and the oracle.",
    "apply": "Mark photos as the router chooses.",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_subcommands(parser, "router", STEPS, "STEP")


def run(args: argparse.Namespace) -> None:
    step = subcommand("router", args.subcommand)
    if getattr(args, "config", None):
        # One recipe serves all the steps, and each takes its own keys.
        others = {word.partition("=")[0] for word in apply_recipe(args, step.add_arguments) if word.startswith("--")}
        if unknown := sorted(others - _all_flags()):
            raise InputError(f"The recipe {args.config} has keys that no step of `router` takes: {listed(unknown)}.")
    if hasattr(args, "model_name_or_path") and not args.model_name_or_path:
        raise InputError("Give --model_name_or_path, as a flag or in the recipe.")
    if hasattr(args, "images"):
        check_data_arguments(args)
    step.run(args)


def _all_flags() -> set[str]:
    parser = argparse.ArgumentParser(conflict_handler="resolve")
    for name in STEPS:
        subcommand("router", name).add_arguments(parser)
    return set(parser._option_string_actions)
