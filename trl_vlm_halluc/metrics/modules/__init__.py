"""Modules for the `evaluate` library: one folder each, with its script and its metric card."""

from pathlib import Path

from trl_vlm_halluc.errors import InputError, listed

METRICS = ("amber", "chair", "object_f1", "pope")


def metric_path(name: str) -> str:
    """The folder to give `evaluate.load`, for "amber", "chair", "object_f1" or "pope"."""
    if name not in METRICS:
        raise InputError(f"Unknown metric {name!r}. Choose from: {listed(METRICS)}.")
    return str(Path(__file__).parent / name)
