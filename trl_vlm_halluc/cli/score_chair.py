"""`score chair`: the invented objects in a file of captions."""

import argparse
import json
from collections import Counter
from pathlib import Path
from typing import Any

from trl_vlm_halluc import data, evaluation
from trl_vlm_halluc.cli.flags import (
    _DETECTOR_FLAGS,
    add_annotations_argument,
    add_detector_arguments,
    add_protocol_arguments,
    add_vocabulary_argument,
    detector_options,
)
from trl_vlm_halluc.cli.lean_nltk import import_lean_nltk
from trl_vlm_halluc.cli.outputs import add_overwrite_argument, claim_output
from trl_vlm_halluc.cli.score import add_column_argument
from trl_vlm_halluc.errors import InputError, listed


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("captions", metavar="CAPTIONS", help="Image ids and captions, as JSON, JSON Lines or CSV.")
    add_scoring_arguments(parser, "Without --annotations, a detector labels these photos.")
    parser.add_argument("--per_class", action="store_true", help="List every class, not only the five most invented.")
    parser.add_argument("--output", metavar="FILE", help="Write each caption's scores and mentions, as JSON Lines.")
    add_overwrite_argument(parser)
    parser.add_argument("--json", action="store_true", help="Print one JSON object, with rates as fractions.")


def add_scoring_arguments(parser: argparse.ArgumentParser, images_help: str) -> None:
    """Those that `compare` has too."""
    add_column_argument(parser)
    add_annotations_argument(
        parser,
        "The objects in each image. For published numbers, give both COCO's instances and its captions.",
        required=False,
    )
    parser.add_argument("--images", metavar="DIR", help=images_help)
    add_protocol_arguments(parser)
    add_vocabulary_argument(parser)
    add_detector_arguments(parser)


def scoring_options(args: argparse.Namespace) -> dict[str, Any]:
    """Those flags as keyword arguments."""
    names = ("annotations", "images", "column", "protocol", "vocabulary", "synonyms")
    options = {name: getattr(args, name) for name in names}
    if args.protocol == "reference":
        import_lean_nltk()
    if args.images and not args.annotations:
        return options | detector_options(args)
    if unused := [f"--{name}" for name in _DETECTOR_FLAGS if getattr(args, name) is not None]:
        raise InputError(f"A detector runs only on --images with no --annotations: {listed(unused)} would do nothing.")
    return options


def run(args: argparse.Namespace) -> None:
    output = claim_output(args, args.output, "score chair")
    result = evaluation.score_chair_file(args.captions, **scoring_options(args))
    if args.output:
        with output.writing() as staged:
            data.write_jsonl(staged, result.per_caption())
    if args.json:
        print(json.dumps(result.summary()))
        return
    title = f"CHAIR ({result.protocol} protocol, vocabulary {result.vocabulary})"
    print(evaluation.ScoreTable.of(title, {Path(args.captions).name: result.tally}))
    if (scored := result.non_answers.count(None)) > len(result.tally.image_ids):
        print(f"Some photos have several captions. All {scored} are scored, and resampled by photo.")
    if not args.annotations:
        print("The labels are a detector's: a real object that it missed counts as invented.")
    if non_answers := Counter(filter(None, result.non_answers)):
        reasons = ", ".join(f"{count} {reason}" for reason, count in non_answers.items())
        print(f"Non-answers are left out: {non_answers.total()} of {len(result.captions)} captions ({reasons}).")
    if unsure := result.unsure_mentions:
        print(f"Mentions of objects that the labels leave in doubt are neither true nor invented: {unsure}.")
    classes = [(name, counts) for name, counts in result.per_class().items() if args.per_class or counts["invented"]]
    if classes:
        print(f"\n{'captions in which it is':<24}{'invented':>9}{'true':>9}{'missed':>9}")
    for name, counts in classes[: None if args.per_class else 5]:
        print(f"{name:<24}{counts['invented']:>9}{counts['true']:>9}{counts['missed']:>9}")
