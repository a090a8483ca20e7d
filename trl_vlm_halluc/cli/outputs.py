"""`--overwrite`, and the guard of an output against all that a command's flags name."""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path

from trl_vlm_halluc.storage import Output, absolute_if_local
lazy from trl_vlm_halluc.data.folders import find_files
lazy from trl_vlm_halluc.data.ids import IMAGE_SUFFIXES

# The flags that name what a command reads. `--images` is apart: only its photos are read.
_INPUTS = """annotations answers baseline bertscore_model captions config data dataset_name detector encoder extractor
judge localiser model_name_or_path others questions router run scores synonyms verifier vocabulary"""
# Those that leave an output's content as it is.
_NOT_THE_JOB = """concurrency json max_retries output output_dir overwrite parser per_class reasoning_tokens
report steps table timeout"""


def add_overwrite_argument(parser: argparse._ActionsContainer, folder: bool = False) -> None:
    if folder:
        parser.add_argument("--overwrite_output_dir", dest="overwrite", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument(
        "--overwrite", action="store_true", help="Replace output that another job wrote, or that was changed since."
    )


def check_output(args: argparse.Namespace, path: str | None, command: str, files: Sequence[str] = ()) -> Output:
    """Refuse early, before a function that guards its output too but cannot know all the inputs."""
    return Output(path, command, files=files, inputs=input_paths(args) if path else (), overwrite=args.overwrite)


def claim_output(args: argparse.Namespace, path: str | None, command: str) -> Output:
    """For a file that the command writes itself. The same flags are the same job."""
    flags = {name: _values(value) for name, value in vars(args).items() if name not in _NOT_THE_JOB.split()}
    job = {f"--{name}": [absolute_if_local(str(value)) for value in values] for name, values in flags.items()}
    return check_output(args, path, command).claim(job)


def input_paths(args: argparse.Namespace) -> Iterator[str | Path]:
    for name in _INPUTS.split():
        yield from (value for value in _values(getattr(args, name, None)) if value and isinstance(value, str))
    if (images := getattr(args, "images", None)) and Path(images).is_dir():
        yield from find_files(Path(images), IMAGE_SUFFIXES).values()


def _values(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]
