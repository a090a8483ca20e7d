"""`router train`: from scores to a router."""

import argparse

from trl_vlm_halluc import bbvpe
from trl_vlm_halluc.bbvpe.settings import RouterConfig
from trl_vlm_halluc.cli import router_flags
from trl_vlm_halluc.cli.outputs import check_output
lazy from trl_vlm_halluc.bbvpe.router import FILES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--scores", required=True, metavar="DIR", help="What `router collect` wrote, or its Hub id.")
    router_flags.add_step_arguments(parser, "For the router.")
    parser.add_argument("--push_to_hub", metavar="REPO", help="Upload the router.")
    router_flags.add_config_arguments(parser, "training", RouterConfig)


def run(args: argparse.Namespace) -> None:
    config = router_flags.config_from_args(args, RouterConfig())
    check_output(args, args.output_dir, "router train", FILES)
    router = bbvpe.train_router(args.scores, args.output_dir, config, overwrite_output_dir=args.overwrite)
    print(f"The router is in {args.output_dir}.")
    if args.push_to_hub:
        router.push_to_hub(args.push_to_hub)
