"""`score amber`: a file of responses to AMBER's queries."""

import argparse
import json
from pathlib import Path

from trl_vlm_halluc import data, evaluation, metrics
from trl_vlm_halluc.cli.lean_nltk import import_lean_nltk
from trl_vlm_halluc.cli.score import add_column_argument


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("answers", metavar="RESPONSES", help="AMBER's ids and responses, as JSON, JSON Lines or CSV.")
    add_column_argument(parser)
    add_data_argument(parser)
    parser.add_argument("--partial", action="store_true", help="Score a file from which some ids are missing.")
    parser.add_argument("--json", action="store_true", help="Print one JSON object, with rates as fractions.")


def add_data_argument(parser: argparse._ActionsContainer) -> None:
    parser.add_argument("--data", metavar="DIR", help="AMBER's annotations and queries, in place of downloading them.")


def run(args: argparse.Namespace) -> None:
    import_lean_nltk()
    result = metrics.score_amber(data.read_answers(args.answers, args.column), args.data, partial=args.partial)
    if args.json:
        print(json.dumps(result.summary()))
        return
    if result.generative:
        print(evaluation.ScoreTable.of("AMBER, generative", {Path(args.answers).name: result.generative}))
    for name, own in result.discriminative.items():
        table = evaluation.ScoreTable.of(f"AMBER {name}, {len(own.parsed)} questions", {"": own.tally})
        print(table.by_system(table.names))
    if result.inexact_answers:
        print(
            f'{result.inexact_answers} answers are not exactly "Yes" or "No". They are read as `score pope` reads '
            "them, where AMBER's script counts them all as wrong. One that cannot be read counts as the wrong answer, "
            "so it can lower precision, which it does not in the script."
        )
    if result.missing:
        print(f"{result.missing} responses are missing, so these scores cannot be compared with published ones.")
