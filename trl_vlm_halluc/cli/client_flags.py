"""The flags that say which model a command asks, and how."""

import argparse
from typing import Any

from trl_vlm_halluc.cli.outputs import add_overwrite_argument
from trl_vlm_halluc.clients.base import REASONING_TOKENS
from trl_vlm_halluc.evaluation.defaults import MAX_VERDICT_TOKENS
from trl_vlm_halluc.prompts import DEFAULT_PROMPT, MAX_CAPTION_TOKENS
lazy from trl_vlm_halluc.clients import Client, load_client

_OPTIONS = (
    "base_url",
    "concurrency",
    "timeout",
    "max_retries",
    "reasoning_effort",
    "reasoning_tokens",
    "image_splitting",
    "dtype",
    "batch_size",
    "max_image_tokens",
)


def add_client_arguments(parser: argparse.ArgumentParser, required: bool = True) -> None:
    group = parser.add_argument_group("model")
    group.add_argument(
        "--model_name_or_path",
        required=required,
        metavar="MODEL",
        help="A Hub id, a model folder, a run, a PEFT LoRA, openai:NAME or anthropic:NAME.",
    )
    add_api_arguments(group)
    group.add_argument(
        "--image_splitting",
        action=argparse.BooleanOptionalAction,
        help="Show a local SmolVLM tiles of each photo too (default: as the run was trained; off for a base model).",
    )
    group.add_argument(
        "--dtype",
        choices=("float32", "bfloat16", "float16"),
        help="Of a local model (default: float32 on a CPU, else the checkpoint's own).",
    )
    group.add_argument(
        "--batch_size",
        type=int,
        metavar="N",
        help="Replies that a local model writes at once (default: as many as the free memory holds, up to 64).",
    )
    group.add_argument(
        "--max_image_tokens",
        type=int,
        metavar="N",
        help="A local Qwen sees a photo shrunk to so many tokens (default: as the run was trained, else 1280).",
    )


def add_api_arguments(group: argparse._ArgumentGroup) -> None:
    group.add_argument("--base_url", metavar="URL", help="An API model's server, if not the provider's own.")
    group.add_argument("--concurrency", type=int, metavar="N", help="API calls under way at once (default: 8).")
    group.add_argument("--timeout", type=float, metavar="SECONDS", help="Time allowed for an API call (default: 120).")
    group.add_argument("--max_retries", type=int, metavar="N", help="Retries of an API call that fails (default: 8).")
    group.add_argument(
        "--reasoning_effort",
        choices=("none", "minimal", "low", "medium", "high", "xhigh", "max"),
        help="How hard an API model thinks. Each model takes only some of these (default: its own).",
    )
    group.add_argument(
        "--reasoning_tokens",
        type=int,
        metavar="N",
        help=f"What a model that thinks may spend on top of --max_new_tokens (default: {REASONING_TOKENS}).",
    )


def add_caption_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("captions")
    group.add_argument(
        "--prompt", metavar="TEXT", help=f"The instruction (default: a data set's own, else '{DEFAULT_PROMPT}')"
    )
    group.add_argument(
        "--max_new_tokens", type=int, default=MAX_CAPTION_TOKENS, metavar="N", help="The limit (default: %(default)s)."
    )


def add_judge_arguments(parser: argparse.ArgumentParser) -> None:
    """For the commands in which the model reads captions instead of writing them."""
    parser.add_argument("--output", metavar="FILE", help="Also write the verdict on each image, as JSON Lines.")
    add_overwrite_argument(parser)
    parser.add_argument("--json", action="store_true", help="Print one JSON object, with rates as fractions.")
    parser.add_argument(
        "--max_new_tokens",
        type=int,
        default=MAX_VERDICT_TOKENS,
        metavar="N",
        help="Of a verdict (default: %(default)s).",
    )
    add_client_arguments(parser)


def client_options(args: argparse.Namespace) -> dict[str, Any]:
    return {name: value for name in _OPTIONS if (value := getattr(args, name, None)) is not None}


def client_from_args(args: argparse.Namespace) -> Client:
    return load_client(args.model_name_or_path, **client_options(args))
