"""Find mistakes in the flags of `VLMPPOConfig` at once. Importing it takes seconds, so its source is read instead.

This check only refuses. What it lets through goes to transformers' own parser, which has the last word.
"""

import argparse
import ast
import difflib
import importlib.util
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from trl_vlm_halluc.errors import InputError, listed
from trl_vlm_halluc.ppo.ranges import check_ranges

# The config's classes, base first, and a file with more of the enums that their fields name.
_CLASSES = {
    "TrainingArguments": "transformers/training_args.py",
    "_BaseConfig": "trl/trainer/base_config.py",
    "VLMPPOConfig": "trl_vlm_halluc/ppo/config.py",
}
_ENUMS = "transformers/trainer_utils.py"


def check_config_flags(flags: Sequence[str], own_flags: Sequence[str]) -> None:
    """`own_flags` are the command's others, which a mistyped flag may also have meant."""
    if not flags or not (parser := source_parser()):
        return
    values, unknown = parser.parse_known_args(flags)
    if unknown:
        names = [word.partition("=")[0] for word in unknown if word.startswith("--")] or unknown
        close = difflib.get_close_matches(names[0], [*own_flags, *parser._option_string_actions], 1)
        hint = f"Did you mean {close[0]}?" if close else "See --help and --help_config."
        raise InputError(f"Unknown flags or recipe keys: {listed(names)}. {hint}")
    check_ranges(values)


def source_parser() -> argparse.ArgumentParser | None:
    """A parser with a flag for each field. None if a release of transformers or TRL has moved them."""
    classes = {name: node for path in (_ENUMS, *_CLASSES.values()) for name, node in _classes(path).items()}
    if [len(classes[name].bases) if name in classes else None for name in _CLASSES] != [0, 1, 1]:
        return None
    fields: dict[str, dict[str, Any]] = {}
    for node in (node for name in _CLASSES for node in classes[name].body):
        if isinstance(node, ast.AnnAssign) and not (name := ast.unparse(node.target)).startswith("_"):
            inherited = fields.get(name, {}).get("choices")
            fields[name] = {**_value(ast.unparse(node.annotation)), "choices": _choices(node, classes) or inherited}

    parser = argparse.ArgumentParser("trl-vlm-halluc train", argparse.SUPPRESS, allow_abbrev=False, add_help=False)
    for name, options in fields.items():
        parser.add_argument(*_spellings(name), **options)
        if options.get("type") is _truth:
            parser.add_argument(*_spellings(f"no_{name}"), action="store_true")
    return parser


def _classes(path: str) -> dict[str, ast.ClassDef]:
    package, _, inside = path.partition("/")
    spec = importlib.util.find_spec(package)
    if not spec or not spec.origin or not (file := Path(spec.origin).parent / inside).is_file():
        return {}
    return {node.name: node for node in ast.parse(file.read_bytes()).body if isinstance(node, ast.ClassDef)}


def _spellings(name: str) -> list[str]:
    return list(dict.fromkeys([f"--{name}", f"--{name.replace('_', '-')}"]))


def _value(annotation: str) -> dict[str, Any]:
    known: dict[str, dict[str, Any]] = {
        "int": {"type": int},
        "float": {"type": float},
        "bool": {"type": _truth, "nargs": "?"},
        "list[float]": {"type": float, "nargs": "+"},
    }
    return known.get(annotation.removesuffix(" | None"), {"nargs": "*"})


def _truth(text: str) -> bool:
    if text.lower() not in ("true", "yes", "t", "y", "1", "false", "no", "f", "n", "0"):
        raise argparse.ArgumentTypeError(f"give true or false, not '{text}'")
    return True


def _choices(field: ast.AnnAssign, classes: dict[str, ast.ClassDef]) -> list[Any] | None:
    """The values of the enum that its type starts with, or its own list of `choices`."""
    values: list[ast.expr] = []
    if (enum := classes.get(ast.unparse(field.annotation).removesuffix(" | str"))) is not None:
        values = [node.value for node in enum.body if isinstance(node, ast.Assign)]
    for node in ast.walk(field):
        if isinstance(node, ast.keyword) and node.arg == "choices" and isinstance(node.value, ast.List):
            values = node.value.elts
    constants = [value.value for value in values if isinstance(value, ast.Constant) and isinstance(value.value, str)]
    return constants if values and len(constants) == len(values) else None
