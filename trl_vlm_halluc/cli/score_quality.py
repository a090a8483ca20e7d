"""`score quality`: how close captions are to reference captions."""

import argparse
import json
from collections import Counter

from trl_vlm_halluc.cli.flags import add_annotations_argument
from trl_vlm_halluc.cli.score import add_column_argument
lazy from trl_vlm_halluc.evaluation import ScoreTable, score_quality
lazy from trl_vlm_halluc.evaluation.annotated import read_annotated_captions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("captions", metavar="CAPTIONS", help="A file of image ids and captions.")
    add_column_argument(parser)
    add_annotations_argument(parser, "COCO's captions, or Karpathy's JSON.")
    parser.add_argument(
        "--metrics", nargs="+", metavar="NAME", help="Of bleu, meteor, bertscore and spice (default: all but spice)."
    )
    parser.add_argument("--bertscore_model", metavar="NAME", help="BERTScore's encoder (default: RoBERTa-large).")
    parser.add_argument("--json", action="store_true", help="Print one JSON object, with scores as fractions.")


def run(args: argparse.Namespace) -> None:
    captions, images = read_annotated_captions(args.captions, args.annotations, args.column)
    options = {name: value for name in ("metrics", "bertscore_model") if (value := getattr(args, name))}
    result = score_quality(captions, {image_id: image.references for image_id, image in images.items()}, **options)
    if args.json:
        about = {
            "captions": len(result.tally.image_ids),
            "without_references": result.without_references,
            "non_answers": Counter(result.non_answers.values()),
        }
        bleu = {} if result.bleu is None else {"bleu": result.bleu}
        print(json.dumps({**about, **bleu, **result.tally.summary()}))
    else:
        print(ScoreTable.of("Caption quality", {args.captions: result.tally}))
        if result.bleu is not None:
            print(f"BLEU (%) of all captions together: {100 * result.bleu:.1f}")
