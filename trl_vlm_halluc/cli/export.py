"""`export`: a run as a stock transformers model, or as a PEFT adapter."""

import argparse

from trl_vlm_halluc.cli.outputs import add_overwrite_argument
lazy from trl_vlm_halluc import export


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="A run, a checkpoint, a shipped adapter or a Hub id.")
    parser.add_argument("--output_dir", required=True, metavar="DIR", help="For the model's files.")
    add_overwrite_argument(parser)
    parser.add_argument(
        "--format",
        default="merged",
        choices=["merged", "peft"],
        help="A whole model (the default), or a PEFT adapter. That needs a run with no soft prompt: see --config lora.",
    )
    parser.add_argument(
        "--dtype",
        default="float32",
        choices=["float32", "bfloat16", "float16"],
        help="Half precision halves the size, but can change a caption (default: float32).",
    )


def run(args: argparse.Namespace) -> None:
    export(args.run, args.output_dir, args.dtype, format=args.format, overwrite=args.overwrite)
    print(f"The {'adapter' if args.format == 'peft' else 'model'} is in {args.output_dir}.")
