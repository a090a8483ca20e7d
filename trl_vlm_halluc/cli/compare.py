"""`compare`: evaluations or caption files side by side, with paired intervals."""

import argparse
import json
import os

from trl_vlm_halluc.cli.outputs import add_overwrite_argument, check_output
from trl_vlm_halluc.cli.score_chair import add_scoring_arguments, scoring_options
from trl_vlm_halluc.errors import InputError, listed
lazy from trl_vlm_halluc.evaluation import compare_captions, compare_evaluations, write_report, write_table
lazy from trl_vlm_halluc.evaluation.table_files import table_format


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("baseline", metavar="BASELINE", help="A folder that `eval` wrote, or a file of captions.")
    parser.add_argument("others", nargs="+", metavar="OTHER", help="More of that kind, of the same photos.")
    add_scoring_arguments(parser, "The photos, for the report. Without --annotations, a detector labels them.")
    parser.add_argument("--table", metavar="FILE", help="Also write the tables, as .tex, .md or .csv.")
    parser.add_argument("--report", metavar="FILE", help="Also write an HTML report, with photos beside captions.")
    add_overwrite_argument(parser)
    parser.add_argument("--json", action="store_true", help="Print one JSON object, with rates as fractions.")


def run(args: argparse.Namespace) -> None:
    if args.table:
        table_format(args.table)
    if args.table and args.report and os.path.realpath(args.table) == os.path.realpath(args.report):
        raise InputError("--table and --report name the same file.")
    for path in args.table, args.report:
        check_output(args, path, "compare")

    paths, options = [args.baseline, *args.others], scoring_options(args)
    folders = [path for path in paths if os.path.isdir(path)]
    if not folders:
        comparison = compare_captions(paths, **options)
    elif any(map(os.path.isfile, paths)):
        raise InputError(f"Give folders or files, not both. The captions of {folders[0]} are in its captions.jsonl.")
    elif unused := [f"--{name}" for name, value in options.items() if value != args.parser.get_default(name)]:
        raise InputError(f"`eval` has scored these folders, so {listed(unused)} would do nothing.")
    else:
        comparison = compare_evaluations(paths)
    if args.table:
        write_table(comparison, args.table, overwrite=args.overwrite)
    if args.report:
        write_report(comparison, args.report, overwrite=args.overwrite)
    print(json.dumps(comparison.summary()) if args.json else comparison)
