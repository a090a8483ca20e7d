"""`score pope`: a file of answers to POPE's questions."""

import argparse
import json
from pathlib import Path

from trl_vlm_halluc import evaluation
from trl_vlm_halluc.cli.score import add_column_argument


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("answers", metavar="ANSWERS", help="Question ids and answers, as JSON, JSON Lines or CSV.")
    add_column_argument(parser)
    parser.add_argument("--questions", required=True, metavar="FILE", help="The questions, with their ids and labels.")
    parser.add_argument("--json", action="store_true", help="Print one JSON object, with rates as fractions.")


def run(args: argparse.Namespace) -> None:
    result = evaluation.score_pope_file(args.answers, args.questions, column=args.column)
    if args.json:
        print(json.dumps(result.summary()))
        return
    print(evaluation.ScoreTable.of(f"POPE, {len(result.parsed)} questions", {Path(args.answers).name: result.tally}))
    if unparsed := result.scores["unparsed"]:
        print(f"Answers that are neither yes nor no count as wrong: {unparsed}.")
