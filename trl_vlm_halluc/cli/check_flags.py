"""The flags that say how claims are found and judged."""

import argparse
from typing import Any

from trl_vlm_halluc.errors import InputError
lazy from trl_vlm_halluc.verifiers import Checker


def add_check_arguments(parser: argparse.ArgumentParser, strictness: bool = True) -> argparse._ArgumentGroup:
    group = parser.add_argument_group("claims")
    group.add_argument(
        "--verifier",
        nargs="+",
        action="extend",
        metavar="NAME",
        help="What judges the claims: a local vision-language model, a detector, openai:NAME, anthropic:NAME, or your "
        "own as module.Class. Several are combined (default: HuggingFaceTB/SmolVLM-500M-Instruct).",
    )
    group.add_argument(
        "--extractor",
        metavar="NAME",
        help="What finds them: a spaCy pipeline, openai:NAME, anthropic:NAME or module.Class (default: spaCy's).",
    )
    if strictness:
        group.add_argument(
            "--strictness",
            type=float,
            metavar="X",
            help="From 0 to 1. Higher catches more false claims, and loses more true ones (default: 0.5).",
        )
    group.add_argument("--verifier_base_url", metavar="URL", help="The server of an API verifier or extractor.")
    return group


def check_options(args: argparse.Namespace) -> dict[str, Any]:
    """Those that were given, as arguments of `Checker`."""
    given = {name: getattr(args, name, None) for name in ("verifier", "extractor", "strictness")}
    return {name: value for name, value in (given | {"base_url": args.verifier_base_url}).items() if value is not None}


def checker_from_args(args: argparse.Namespace) -> bool | Checker:
    """For the commands that write captions, and may also check them."""
    if (options := check_options(args)) and not args.check:
        raise InputError("--verifier, --extractor and --strictness do nothing unless the captions are checked.")
    return Checker(**options) if options else args.check
