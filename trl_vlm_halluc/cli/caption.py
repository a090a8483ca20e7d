"""`caption`: write a caption for each photo."""

import argparse

from trl_vlm_halluc.cli.check_flags import add_check_arguments, check_options, checker_from_args
from trl_vlm_halluc.cli.client_flags import add_caption_arguments, add_client_arguments, client_from_args
from trl_vlm_halluc.cli.flags import add_data_arguments, check_data_arguments, dataset_from_args
from trl_vlm_halluc.cli.outputs import add_overwrite_argument, check_output
from trl_vlm_halluc.cli.router_flags import add_router_arguments, router_from_args, with_router
lazy from trl_vlm_halluc.evaluation import caption_images
lazy from trl_vlm_halluc.verifiers import Checker


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--output", required=True, metavar="FILE", help="JSON Lines with image_id and caption.")
    add_overwrite_argument(parser)
    add_client_arguments(parser)
    add_data_arguments(parser, labels=False)
    add_caption_arguments(parser)
    parser.add_argument(
        "--whole_sentences",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="Drop the half sentence in which a caption reached its limit (default: on).",
    )
    group = add_check_arguments(parser)
    group.add_argument("--check", action="store_true", help="Remove the false claims.")
    group.add_argument("--best_of", type=int, default=1, metavar="N", help="Ask for N captions, and keep the truest.")
    add_router_arguments(parser)


def run(args: argparse.Namespace) -> None:
    check_data_arguments(args)

    check_output(args, args.output, "caption")
    dataset = dataset_from_args(args, labels=False)
    router = router_from_args(args)
    client = with_router(args, client_from_args(args), router, dataset)
    judge = Checker(**check_options(args)) if args.best_of > 1 else None
    captions = caption_images(
        client,
        dataset,
        args.output,
        prompt=args.prompt,
        max_new_tokens=args.max_new_tokens,
        whole_sentences=args.whole_sentences,
        check=args.check if judge else checker_from_args(args),
        best_of=args.best_of,
        judge=judge,
        overwrite=args.overwrite,
    )
    print(f"Wrote {len(captions)} captions to {args.output}.")
