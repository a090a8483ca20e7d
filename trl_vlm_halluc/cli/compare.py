"""`compare`: evaluations side by side, with paired intervals."""

import argparse
import json

from trl_vlm_halluc.cli.outputs import add_overwrite_argument
lazy from trl_vlm_halluc.evaluation import compare_evaluations, write_report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("baseline", metavar="EVAL_DIR", help="A folder that `eval` wrote: the baseline.")
    parser.add_argument("others", nargs="+", metavar="EVAL_DIR", help="Evaluations of the same photos.")
    parser.add_argument("--report", metavar="FILE", help="Also write an HTML report, with photos beside captions.")
    add_overwrite_argument(parser)
    parser.add_argument("--json", action="store_true", help="Print one JSON object, with rates as fractions.")


def run(args: argparse.Namespace) -> None:
    comparison = compare_evaluations([args.baseline, *args.others])
    if args.report:
        write_report(comparison, args.report, overwrite=args.overwrite)
    print(json.dumps(comparison.summary()) if args.json else comparison)
