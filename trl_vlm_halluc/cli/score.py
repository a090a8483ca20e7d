"""`score`: one subcommand for each measure, in the module `score_MEASURE`."""

import argparse
import importlib
from types import ModuleType

MEASURES = {
    "chair": "Invented objects in captions: CHAIRs, CHAIRi, precision, recall and F1.",
    "pope": "Answers to POPE's yes-or-no questions.",
    "cceval": "Invented objects in an open vocabulary, as a language model reads the captions.",
    "judge": "A model's marks for rival descriptions of each photo.",
    "quality": "BLEU, METEOR, BERTScore and SPICE against reference captions.",
}


def _module(measure: str) -> ModuleType:
    return importlib.import_module(f"trl_vlm_halluc.cli.score_{measure}")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    subparsers = parser.add_subparsers(dest="measure", required=True, metavar="MEASURE")
    for name, summary in MEASURES.items():
        _module(name).add_arguments(subparsers.add_parser(name, help=summary, description=summary, allow_abbrev=False))


def run(args: argparse.Namespace) -> None:
    _module(args.measure).run(args)
