"""`router collect`: score every visual prompt on every photo."""

import argparse
from statistics import fmean

from trl_vlm_halluc import bbvpe
from trl_vlm_halluc.bbvpe.settings import SCORES, LocaliserConfig
from trl_vlm_halluc.cli import router_flags
from trl_vlm_halluc.cli.client_flags import add_client_arguments, client_from_args
from trl_vlm_halluc.cli.flags import add_data_arguments, dataset_from_args
from trl_vlm_halluc.cli.outputs import check_output
from trl_vlm_halluc.processes import is_main_process
lazy from trl_vlm_halluc.bbvpe.scores import FILES
lazy from trl_vlm_halluc.bbvpe.visual_prompts import load_pool


def add_arguments(parser: argparse.ArgumentParser) -> None:
    router_flags.add_step_arguments(parser, "For the data set of scores.")
    parser.add_argument(
        "--visual_prompts",
        nargs="+",
        metavar="NAME",
        help="The pool: built-in names, and your own as module.function (default: all the built-in ones).",
    )
    parser.add_argument("--score", choices=SCORES, help="Six presence questions (the default), or a caption's F1.")
    parser.add_argument("--max_images", type=int, metavar="N", help="Use a random sample of the photos.")
    parser.add_argument(
        "--push_to_hub", metavar="REPO", help="Upload the scores and the photos, as a private data set."
    )
    router_flags.add_asking_arguments(parser)
    add_client_arguments(parser, required=False)
    add_data_arguments(parser, labels=True)
    router_flags.add_config_arguments(parser, "localiser", LocaliserConfig)


def run(args: argparse.Namespace) -> None:
    check_output(args, args.output_dir, "router collect", FILES)
    localiser, pool = router_flags.localiser_from_args(args, None), load_pool(args.visual_prompts)
    scores = bbvpe.collect_scores(
        client_from_args(args),
        dataset_from_args(args, labels=True),
        args.output_dir,
        localiser=localiser,
        visual_prompts=pool,
        overwrite_output_dir=args.overwrite,
        **router_flags.given(args, "score", "vocabulary", "max_images", "max_new_tokens", "seed", "dry_run"),
    )
    if scores is None:
        return
    print(f"The scores of {len(scores)} photos are in {args.output_dir}. Their means:")
    for name in pool:
        print(f"  {name:<14}{100 * fmean(row[name] for row in scores['scores']):5.1f}")
    if args.push_to_hub and is_main_process():
        bbvpe.push_scores(scores, args.push_to_hub)
