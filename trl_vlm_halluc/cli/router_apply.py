"""`router apply`: write marked photos."""

import argparse
from collections import Counter
from pathlib import Path

from trl_vlm_halluc import bbvpe
from trl_vlm_halluc.bbvpe.settings import GIVEN_BOXES
from trl_vlm_halluc.cli import router_flags
from trl_vlm_halluc.cli.flags import add_data_arguments, dataset_from_args
from trl_vlm_halluc.cli.outputs import add_overwrite_argument, check_output
from trl_vlm_halluc.errors import InputError
lazy from trl_vlm_halluc.bbvpe.applying import CHOICES
lazy from trl_vlm_halluc.bbvpe.visual_prompts import named_prompt


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--output_dir", required=True, metavar="DIR", help="For the marked photos and choices.jsonl.")
    add_overwrite_argument(parser)
    parser.add_argument(
        "--visual_prompt",
        metavar="NAME",
        help="Draw this on every photo: none, bounding_box, circle, arrow, center_point, reverse_blur, crop, or your "
        "own as module.function.",
    )
    router_flags.add_router_arguments(parser)
    add_data_arguments(parser, labels=True)


def run(args: argparse.Namespace) -> None:
    if not args.router and not args.visual_prompt:
        raise InputError("Give --router, or --visual_prompt to draw the same one on every photo.")
    if args.visual_prompt and not args.custom_prompts:
        named_prompt(args.visual_prompt)  # a mistyped name is refused before anything is loaded
    if args.images and Path(args.output_dir).resolve().is_relative_to(Path(args.images).resolve()):
        raise InputError("--output_dir is inside --images, where the marked photos would pass for photos. Move it out.")
    check_output(args, args.output_dir, "router apply", [CHOICES])
    router = router_flags.router_from_args(args)
    localiser = router_flags.localiser_from_args(args, router)
    dataset = dataset_from_args(args, labels=bool(args.annotations) or localiser.localiser == GIVEN_BOXES)
    rows = bbvpe.apply_router(
        router,
        dataset,
        args.output_dir,
        visual_prompt=args.visual_prompt,
        localiser=localiser,
        overwrite=args.overwrite,
    )
    counts = ", ".join(f"{name} {count}" for name, count in Counter(row["visual_prompt"] for row in rows).most_common())
    print(f"Wrote {len(rows)} photos and choices.jsonl to {args.output_dir}: {counts}.")
