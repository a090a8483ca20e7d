"""`score cceval`: object hallucination in an open vocabulary, as a language model reads it."""

import argparse
import json
from collections import Counter

from trl_vlm_halluc.cli.client_flags import add_judge_arguments, client_from_args
from trl_vlm_halluc.cli.flags import add_annotations_argument
from trl_vlm_halluc.cli.outputs import claim_output
from trl_vlm_halluc.cli.score import add_column_argument
from trl_vlm_halluc.processes import is_main_process
lazy from trl_vlm_halluc.clients import resuming
lazy from trl_vlm_halluc.data import write_jsonl
lazy from trl_vlm_halluc.evaluation import ScoreTable, score_cceval
lazy from trl_vlm_halluc.evaluation.annotated import read_annotated_captions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("captions", metavar="CAPTIONS", help="A file of image ids and captions.")
    add_column_argument(parser)
    add_annotations_argument(parser, "Labels, such as Visual Genome's objects.json.")
    add_judge_arguments(parser)


def run(args: argparse.Namespace) -> None:
    output = claim_output(args, args.output, "score cceval")
    captions, images = read_annotated_captions(args.captions, args.annotations, args.column)
    labels = {image_id: image.labels for image_id, image in images.items() if image.labels is not None}
    uncertain = {image_id: image.uncertain_labels or () for image_id, image in images.items()}
    with resuming(output):
        result = score_cceval(captions, labels, client_from_args(args), args.max_new_tokens, uncertain)
    if args.output and is_main_process():
        with output.writing() as staged:
            write_jsonl(staged, result.per_caption)
    if args.json:
        about = {"model": result.model, "captions": len(result.per_caption), "unscored": result.unscored}
        print(json.dumps({**about, "non_answers": Counter(result.non_answers.values()), **result.tally.summary()}))
    else:
        print(ScoreTable.of(f"CCEval by {result.model}", {args.captions: result.tally}))
