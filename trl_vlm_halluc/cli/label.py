"""`label`: write a detector's labels for a folder of photos."""

import argparse

from trl_vlm_halluc.cli.flags import add_detector_arguments, add_vocabulary_argument, detector_options
from trl_vlm_halluc.cli.outputs import add_overwrite_argument
lazy from trl_vlm_halluc.data import label_images


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--images", required=True, metavar="DIR", help="A folder of photos, with its subfolders.")
    parser.add_argument("--output", required=True, metavar="FILE", help="The COCO JSON file to write.")
    add_overwrite_argument(parser)
    add_vocabulary_argument(parser)
    add_detector_arguments(parser)


def run(args: argparse.Namespace) -> None:
    document = label_images(
        args.images, args.output, vocabulary=args.vocabulary, overwrite=args.overwrite, **detector_options(args)
    )
    print(
        f"Wrote {args.output}: {len(document['annotations'])} objects in {len(document['images'])} photos, "
        f"and {len(document['uncertain_annotations'])} uncertain ones."
    )
