"""`score pope`: a file of answers to POPE's questions."""

import argparse
import json
from dataclasses import replace
from pathlib import Path

from trl_vlm_halluc import evaluation
from trl_vlm_halluc.cli.score import add_column_argument


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "answers", metavar="ANSWERS", help="Question ids and answers, or a sample log of lmms-eval or VLMEvalKit."
    )
    add_column_argument(parser)
    parser.add_argument(
        "--questions",
        nargs="+",
        action="extend",
        default=[],
        metavar="FILE",
        help="The questions with their ids and labels, a file a setting. A log that holds its labels needs none.",
    )
    parser.add_argument("--json", action="store_true", help="Print one JSON object, with rates as fractions.")


def run(args: argparse.Namespace) -> None:
    scored = evaluation.score_pope_settings(args.answers, args.questions, column=args.column)
    first, *others = results = scored.settings.values()
    if args.json:
        print(json.dumps((scored if others else replace(first, set_aside=scored.set_aside)).summary()))
        return
    title = f"POPE, {sum(len(result.parsed) for result in results)} questions"
    if others:
        images = {key for result in results for key in result.tally.image_ids}
        scores = {name: result.intervals() for name, result in scored.settings.items()} | {"mean": scored.mean()}
        print(evaluation.ScoreTable(title, len(images), scores, differences={}, rates=True))
    else:
        print(evaluation.ScoreTable.of(title, {Path(args.answers).name: first.tally}))
    if unparsed := sum(result.scores["unparsed"] for result in results):
        print(f"Answers that are neither yes nor no count as wrong: {unparsed}.")
    if scored.set_aside:
        print(f"Answers to other questions than these are set aside: {scored.set_aside}.")
