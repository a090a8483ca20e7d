"""`questions`: build POPE's random, popular and adversarial sets from annotations."""

import argparse

from trl_vlm_halluc import evaluation
from trl_vlm_halluc.cli.flags import add_annotations_argument, add_vocabulary_argument
from trl_vlm_halluc.cli.outputs import add_overwrite_argument


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_annotations_argument(parser, "The objects in each image.")
    parser.add_argument("--output_dir", required=True, metavar="DIR", help="Gets one JSON Lines file for each setting.")
    add_vocabulary_argument(parser)
    parser.add_argument("--num_images", type=int, default=500, help="At most so many images (default: 500).")
    parser.add_argument(
        "--objects_per_image", type=int, default=3, help="Present objects an image, and as many absent (default: 3)."
    )
    parser.add_argument("--seed", type=int, default=0, help="Chooses the images and objects (default: 0).")
    add_overwrite_argument(parser)


def run(args: argparse.Namespace) -> None:
    paths = evaluation.write_pope_questions(
        args.annotations,
        args.output_dir,
        vocabulary=args.vocabulary,
        num_images=args.num_images,
        objects_per_image=args.objects_per_image,
        seed=args.seed,
        overwrite=args.overwrite,
    )
    print(*paths, sep="\n")
