"""`score judge`: a model marks rival descriptions of each photo on five criteria."""

import argparse
import json
from collections import Counter

from trl_vlm_halluc.cli.client_flags import add_judge_arguments, client_from_args
from trl_vlm_halluc.cli.flags import add_data_arguments, dataset_from_args
from trl_vlm_halluc.cli.outputs import claim_output
from trl_vlm_halluc.cli.score import add_column_argument
from trl_vlm_halluc.processes import is_main_process
lazy from trl_vlm_halluc.clients import resuming
lazy from trl_vlm_halluc.data import read_captions, write_jsonl
lazy from trl_vlm_halluc.evaluation import ScoreTable, judge_captions
lazy from trl_vlm_halluc.evaluation.comparison import short_names


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("captions", nargs="+", metavar="CAPTIONS", help="A file for each system, the baseline first.")
    add_column_argument(parser)
    parser.add_argument("--seed", type=int, default=0, help="For the order in which the descriptions are shown.")
    add_judge_arguments(parser)
    add_data_arguments(parser, labels=False)


def run(args: argparse.Namespace) -> None:
    output = claim_output(args, args.output, "score judge")
    files = dict(zip(short_names(args.captions), args.captions, strict=True))
    systems = {name: read_captions(path, args.column) for name, path in files.items()}
    dataset = dataset_from_args(args, labels=False)
    with resuming(output):
        result = judge_captions(systems, dataset, client_from_args(args), args.seed, args.max_new_tokens)
    if args.output and is_main_process():
        with output.writing() as staged:
            write_jsonl(staged, result.per_image)
    table = ScoreTable.of(f"Marks from 1 to 10 by {result.model}", result.tallies, rates=False)
    non_answers = {name: Counter(reasons.values()) for name, reasons in result.non_answers.items()}
    about = {"model": result.model, "unscored": result.unscored, "non_answers": non_answers}
    print(json.dumps({**about, **table.summary()}) if args.json else table)
