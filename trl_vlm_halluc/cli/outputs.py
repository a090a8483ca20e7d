"""A guard for the commands that read some files and write another."""

from collections.abc import Iterable
from pathlib import Path

from trl_vlm_halluc.errors import InputError


def protect_inputs(output: str | None, inputs: Iterable[str | None]) -> None:
    if output and Path(output).resolve() in {Path(path).resolve() for path in inputs if path}:
        raise InputError(f"--output would overwrite the input {output}.")
