"""`score`: one subcommand for each measure, in the module `score_MEASURE`."""

import argparse

from trl_vlm_halluc.cli.subcommands import add_subcommands, subcommand

MEASURES = {
    "chair": "Invented objects in captions: CHAIRs, CHAIRi, precision, recall and F1.",
    "pope": "Answers to POPE's yes-or-no questions.",
    "amber": "Responses to AMBER: CHAIR, Cover, Hal and Cog, and its yes-or-no questions by dimension.",
    "cceval": "Invented objects in an open vocabulary, as a language model reads the captions.",
    "judge": "A model's marks for rival descriptions of each photo.",
    "quality": "BLEU, METEOR, BERTScore and SPICE against reference captions.",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_subcommands(parser, "score", MEASURES, "MEASURE")


def add_column_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--column", metavar="NAME", help="The field to score, where more than one could be the model's."
    )


def run(args: argparse.Namespace) -> None:
    subcommand("score", args.subcommand).run(args)
