"""`router eval`: the paper's table."""

import argparse
import json

from trl_vlm_halluc import bbvpe
from trl_vlm_halluc.cli import router_flags
from trl_vlm_halluc.cli.client_flags import add_client_arguments, client_from_args
from trl_vlm_halluc.cli.eval import add_evaluation_arguments
from trl_vlm_halluc.cli.flags import add_data_arguments, dataset_from_args
from trl_vlm_halluc.cli.outputs import check_output
lazy from trl_vlm_halluc.bbvpe.evaluating import FILES
lazy from trl_vlm_halluc.clients import load_client
lazy from trl_vlm_halluc.metrics import load_protocol


def add_arguments(parser: argparse.ArgumentParser) -> None:
    router_flags.add_step_arguments(parser, "For results.json and every reply.")
    parser.add_argument("--json", action="store_true", help="Print results.json, which has rates as fractions.")
    router_flags.add_asking_arguments(parser)
    router_flags.add_router_arguments(parser, required=True, scored=True)
    add_client_arguments(parser, required=False)
    add_data_arguments(parser, labels=True)
    group = add_evaluation_arguments(parser)
    group.add_argument("--prompt", metavar="TEXT", help="The captions' instruction, as in `caption`.")
    group.add_argument(
        "--chair_images", type=int, metavar="N", help="Caption so many photos; 0 for none (default: 500)."
    )
    group.add_argument("--cost_images", type=int, metavar="N", help="Time so many photos; 0 for none (default: 2).")
    group.add_argument("--judge", metavar="MODEL", help="A model that marks each row's captions, such as openai:NAME.")
    group.add_argument("--judge_base_url", metavar="URL", help="Its server, if not the provider's own.")


def run(args: argparse.Namespace) -> None:
    check_output(args, args.output_dir, "router eval", FILES)
    args.vocabulary = load_protocol(args.protocol, args.vocabulary, args.synonyms)
    router = bbvpe.Router.from_pretrained(args.router, args.custom_prompts)
    options = "vocabulary draw_from_labels chair_images cost_images prompt max_new_tokens seed training_photos dry_run"
    judge = args.judge and load_client(args.judge, base_url=args.judge_base_url)
    report = bbvpe.evaluate_router(
        client_from_args(args),
        router,
        dataset_from_args(args, labels=True),
        args.output_dir,
        localiser=router_flags.localiser_from_args(args, router),
        pope=args.questions or not args.no_pope,
        judge=judge,
        overwrite_output_dir=args.overwrite,
        **router_flags.given(args, *options.split()),
    )
    if report:
        print(json.dumps(report.summary()) if args.json else report)
