"""Dispatch to a subcommand. Each is a module here with `add_arguments(parser)` and `run(args)`.

Those modules import heavy libraries lazily, so that `--help` and a mistyped flag answer at once.
"""

import argparse
import gc
import importlib
import logging
import os
import sys
from collections.abc import Sequence
from contextlib import nullcontext, redirect_stdout
from types import ModuleType

from trl_vlm_halluc.cli.recipes import recipe_flags
from trl_vlm_halluc.cli.subcommands import add_command, unknown_flags
from trl_vlm_halluc.errors import InputError
from trl_vlm_halluc.processes import is_main_process, sharing_work
from trl_vlm_halluc.settings import NOT_NEGATIVE, POSITIVE, SHARE

COMMANDS = {
    "demo": "Check a caption, show a trained model beside its base, and train a little.",
    "label": "Label a folder of photos with an object detector, as COCO JSON.",
    "train": "Train an adapter with PPO, so that a model makes fewer false claims.",
    "caption": "Caption a folder of photos.",
    "check": "Find the false claims in captions, and write the captions without them.",
    "pairs": "Write preference pairs of a model's own captions, for DPO.",
    "score": "Score captions or answers that you already have.",
    "questions": "Build POPE questions from annotations.",
    "eval": "Caption, ask POPE questions and score, in one go.",
    "compare": "Compare evaluations, with paired intervals.",
    "export": "Write a run as a model that stock transformers loads, or as a PEFT adapter.",
    "router": "Learn which visual prompt helps a model on a picture, and draw it.",
}
# Flags whose values would otherwise be refused only once a model or the photos are loaded.
_RANGES = {
    POSITIVE: "max_new_tokens max_images concurrency timeout detector_image_size batch_size max_image_tokens best_of "
    "num_generations temperature",
    NOT_NEGATIVE: "eval_size max_retries chair_images cost_images",
    SHARE: "strictness threshold uncertain_threshold",
}


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:
        _set_up_process()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("trl_vlm_halluc").setLevel(logging.INFO)
    argv = list(sys.argv[1:] if argv is None else argv)
    try:
        args = parse(argv)
        with sharing_work(), nullcontext() if is_main_process() else redirect_stdout(None):
            _module(args.command).run(args)
    except (InputError, OSError) as error:
        print(f"trl-vlm-halluc {argv[0]}: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def parse(argv: list[str]) -> argparse.Namespace:
    """The flags of the command line, over those of its recipe."""
    parser = argparse.ArgumentParser("trl-vlm-halluc", description="Fewer false statements in image captions.")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        own = add_command(subparsers, name, summary)
        if argv[:1] == [name]:
            _module(name).add_arguments(own)

    args, unknown = parser.parse_known_args(argv)
    if getattr(args, "config", None):
        start = 1 + hasattr(args, "subcommand")
        flags = recipe_flags(args.config, args.parser, argv)
        args, unknown = parser.parse_known_args([*argv[:start], *flags, *argv[start:]])
    if hasattr(args, "config_flags"):  # such a command has a parser of its own for the rest
        args.config_flags = unknown
    elif unknown:
        raise unknown_flags(unknown, args.parser)
    for rule, names in _RANGES.items():
        rule.check(args, " ".join(filter(vars(args).__contains__, names.split())))
    return args


def _module(command: str) -> ModuleType:
    return importlib.import_module(f"trl_vlm_halluc.cli.{command}")


def _set_up_process() -> None:
    """For a process that is the command's own, and not that of a program that calls `main`."""
    # torch and transformers make millions of objects that live to the end. Searching them all for cycles, as they are
    # imported, takes seconds. Young garbage is still collected.
    young, middle, _ = gc.get_threshold()
    gc.set_threshold(young, middle, 1000)
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")  # or "Loading weights" fills a log file
