"""`score cceval`: object hallucination in an open vocabulary, as a language model reads it."""

import argparse
import json

from trl_vlm_halluc.cli.client_flags import add_judge_arguments, client_from_args
from trl_vlm_halluc.cli.flags import add_annotations_argument
from trl_vlm_halluc.cli.outputs import protect_inputs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("captions", metavar="CAPTIONS", help="A file of image ids and captions.")
    add_annotations_argument(parser, "Labels, such as Visual Genome's objects.json.")
    add_judge_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from trl_vlm_halluc.data import write_jsonl
    from trl_vlm_halluc.evaluation import ScoreTable, score_cceval
    from trl_vlm_halluc.evaluation.annotated import read_annotated_captions

    protect_inputs(args.output, [args.captions, *args.annotations])
    captions, images = read_annotated_captions(args.captions, args.annotations)
    labels = {image_id: image.labels for image_id, image in images.items() if image.labels is not None}
    result = score_cceval(captions, labels, client_from_args(args), args.max_new_tokens)
    if args.output:
        write_jsonl(args.output, result.per_caption)
    if args.json:
        about = {"model": result.model, "captions": len(result.per_caption), "unscored": result.unscored}
        print(json.dumps({**about, **result.tally.summary()}))
    else:
        print(ScoreTable.of(f"CCEval by {result.model}", {args.captions: result.tally}))
