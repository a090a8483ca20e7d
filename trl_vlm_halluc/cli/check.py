"""`check`: the false claims in a file of captions."""

import argparse
import json

from trl_vlm_halluc.cli.check_flags import add_check_arguments, check_options
from trl_vlm_halluc.cli.client_flags import add_api_arguments, client_options
from trl_vlm_halluc.cli.flags import add_annotations_argument, add_vocabulary_argument
from trl_vlm_halluc.cli.outputs import add_overwrite_argument
from trl_vlm_halluc.cli.score import add_column_argument
lazy from trl_vlm_halluc.evaluation import check_captions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("captions", metavar="CAPTIONS", help="File names and captions, as JSON, JSON Lines or CSV.")
    add_column_argument(parser)
    parser.add_argument("--images", required=True, metavar="DIR", help="The folder of the photos.")
    parser.add_argument("--output", required=True, metavar="FILE", help="JSON Lines, or CSV if it is named so.")
    parser.add_argument("--report", metavar="FILE", help="Also write an HTML page, with photos beside the captions.")
    add_overwrite_argument(parser)
    parser.add_argument("--json", action="store_true", help="Print one JSON object, with rates as fractions.")
    group = add_check_arguments(parser)
    add_annotations_argument(
        group, "Labels, which settle claims about their classes. With --verifier labels, they alone judge.", False
    )
    add_vocabulary_argument(group)
    add_api_arguments(parser.add_argument_group("API models"))


def run(args: argparse.Namespace) -> None:
    result = check_captions(
        args.captions,
        args.images,
        args.output,
        report=args.report,
        annotations=args.annotations,
        vocabulary=args.vocabulary,
        column=args.column,
        overwrite=args.overwrite,
        **client_options(args) | check_options(args),
    )
    print(json.dumps(result.summary()) if args.json else f"{result}\nThe fixed captions are in {args.output}.")
