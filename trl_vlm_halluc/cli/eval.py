"""`eval`: caption, ask questions and score."""

import argparse
import json
from functools import partial

from trl_vlm_halluc.cli.check_flags import add_check_arguments, checker_from_args
from trl_vlm_halluc.cli.client_flags import add_caption_arguments, add_client_arguments, client_from_args
from trl_vlm_halluc.cli.flags import add_data_arguments, add_protocol_arguments, check_data_arguments, dataset_from_args
from trl_vlm_halluc.cli.outputs import add_overwrite_argument, check_output
from trl_vlm_halluc.cli.router_flags import add_router_arguments, router_from_args, with_router
from trl_vlm_halluc.cli.score_amber import add_data_argument
from trl_vlm_halluc.errors import InputError, listed
from trl_vlm_halluc.evaluation.defaults import TRAINING_PHOTOS
lazy from trl_vlm_halluc.evaluation import compare_evaluations, evaluate_amber, evaluate_model
lazy from trl_vlm_halluc.evaluation.saved import FILES
lazy from trl_vlm_halluc.metrics import load_amber, load_protocol

# The flags that only one benchmark reads.
_OWN_FLAGS = {
    "amber": "data",
    "chair": """annotations vocabulary protocol synonyms questions detector detector_image_size threshold
        uncertain_threshold objects_column references_column prompt_column""",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--output_dir", required=True, metavar="DIR", help="For captions, scores and the report.")
    add_overwrite_argument(parser, folder=True)
    parser.add_argument("--json", action="store_true", help="Print results.json, which has rates as fractions.")
    parser.add_argument(
        "--benchmark",
        choices=("chair", "amber"),
        default="chair",
        help="CHAIR and POPE on your photos (the default), or AMBER on its own.",
    )
    add_data_argument(parser)
    add_client_arguments(parser)
    add_data_arguments(parser, labels=True)
    add_caption_arguments(parser)
    group = add_evaluation_arguments(parser)
    group.add_argument(
        "--hard_prompts", action="store_true", help="Put one of the paper's hard prompts before each instruction."
    )
    group.add_argument("--seed", type=int, default=0, help="Chooses the questions and the hard prompts (default: 0).")
    add_check_arguments(parser).add_argument(
        "--no_check", dest="check", action="store_false", help="Count no claims: only CHAIR and POPE."
    )
    add_router_arguments(parser, scored=True)


def add_evaluation_arguments(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    """Those that `router eval` has too."""
    group = parser.add_argument_group("evaluation")
    add_protocol_arguments(group)
    pope = group.add_mutually_exclusive_group()
    pope.add_argument(
        "--questions", nargs="+", action="extend", metavar="FILE", help="POPE files (default: built from the labels)."
    )
    pope.add_argument("--no_pope", action="store_true", help="Ask no questions.")
    group.add_argument(
        "--training_photos",
        choices=TRAINING_PHOTOS,
        default="refuse",
        help="What to do with photos that the run was trained on (default: refuse).",
    )
    return group


def run(args: argparse.Namespace) -> None:
    check_data_arguments(args)
    others = [name for benchmark, names in _OWN_FLAGS.items() if benchmark != args.benchmark for name in names.split()]
    if unused := [f"--{name}" for name in others if getattr(args, name) != args.parser.get_default(name)]:
        raise InputError(f"With --benchmark {args.benchmark}, {listed(unused)} would do nothing.")
    check_output(args, args.output_dir, "eval", FILES)

    if args.benchmark == "amber":
        evaluate = partial(evaluate_amber, data=load_amber(args.data), questions=not args.no_pope)
    else:
        # The protocol also reads the annotations' reference captions, so the data set gets it as its vocabulary.
        args.vocabulary = load_protocol(args.protocol, args.vocabulary, args.synonyms)
        evaluate = partial(evaluate_model, vocabulary=args.vocabulary, pope=args.questions or not args.no_pope)
    router, client = router_from_args(args), client_from_args(args)  # before a detector spends minutes on the photos
    check = checker_from_args(args)
    dataset = dataset_from_args(args, labels=args.benchmark != "amber")
    evaluation = evaluate(
        with_router(args, client, router, dataset),
        dataset,
        args.output_dir,
        check=check,
        prompt=args.prompt,
        hard_prompts=args.hard_prompts,
        max_new_tokens=args.max_new_tokens,
        seed=args.seed,
        training_photos=args.training_photos,
        overwrite_output_dir=args.overwrite,
    )
    if args.json:
        print(json.dumps(evaluation.results))
    else:
        print(compare_evaluations({args.output_dir: evaluation}))
        print(f"\nThe captions, results.json and report.html are in {args.output_dir}.")
