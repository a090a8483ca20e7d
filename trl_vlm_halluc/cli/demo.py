"""`demo`: the three jobs on a few photos."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--images", metavar="DIR", help="Use the first 8 of these photos, not scikit-image's.")
    parser.add_argument("--output_dir", metavar="DIR", help="Where the run goes (default: a new one in demo_output).")


def run(args: argparse.Namespace) -> None:
    from trl_vlm_halluc import run_demo

    run_demo(args.images, args.output_dir)
