"""`export`: a run as a stock transformers model."""

import argparse

from trl_vlm_halluc.cli.outputs import add_overwrite_argument
lazy from trl_vlm_halluc import export


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="A run, a checkpoint, a shipped adapter or a Hub id.")
    parser.add_argument("--output_dir", required=True, metavar="DIR", help="For the model's files.")
    add_overwrite_argument(parser)
    parser.add_argument(
        "--dtype",
        default="float32",
        choices=["float32", "bfloat16", "float16"],
        help="Half precision halves the size, but can change a caption (default: float32).",
    )


def run(args: argparse.Namespace) -> None:
    export(args.run, args.output_dir, args.dtype, overwrite=args.overwrite)
    print(f"The model is in {args.output_dir}.")
