"""Recipes: YAML files whose keys are a command's flags."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

import yaml

from trl_vlm_halluc.errors import InputError, listed
from trl_vlm_halluc.storage import StrPath
from trl_vlm_halluc.storage.text import read_text

# setup.py puts the checkout's recipes/ inside a wheel. An editable install reads them where they are.
_IN_WHEEL = Path(__file__).with_name("shipped_recipes")
SHIPPED = _IN_WHEEL if _IN_WHEEL.is_dir() else Path(__file__).parents[1] / "recipes"


class _Loader(yaml.SafeLoader):
    """PyYAML alone reads 1e-4 as text, and lets a second key replace the first in silence."""

    def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
        if twice := [key for key, count in Counter(str(key.value) for key, _ in node.value).items() if count > 1]:
            raise yaml.YAMLError(f"it sets {listed(twice)} twice.")
        return super().construct_mapping(node, deep)


_Loader.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"[-+]?\d+\.?\d*[eE][-+]?\d+$"), "-+0123456789")


def read_recipe(path: StrPath) -> dict[str, Any]:
    """A recipe's settings, over those of the recipe that its `extends` names, relative to itself.

    Where there is no such file, a name such as "paper_f1" means a shipped recipe.
    """
    settings: dict[str, Any] = {}
    seen, current = set(), _find(str(path), Path())
    while current.resolve() not in seen:
        seen.add(current.resolve())
        recipe = _read(current)
        parent = recipe.pop("extends", None)
        settings = recipe | settings
        if parent is None:
            return settings
        current = _find(str(parent), current.parent)
    raise InputError(f"The recipe {current} extends itself.")


def _find(name: str, folder: Path) -> Path:
    if (path := folder / name).exists() and not path.is_dir():  # a run's folder may have its recipe's name
        return path
    shipped = {recipe.stem: recipe for recipe in sorted(SHIPPED.glob("*.yaml"))}
    if (stem := name.removesuffix(".yaml")) not in shipped:
        raise InputError(f"There is no recipe {path}. Give a YAML file, or one of {listed(shipped, len(shipped))}.")
    return shipped[stem]


def _read(path: Path) -> dict[str, Any]:
    try:
        recipe = yaml.load(read_text(path), _Loader)
    except yaml.YAMLError as error:
        raise InputError(f"The recipe {path} is not valid YAML: {error}") from error
    if not isinstance(recipe, dict):
        raise InputError(f"The recipe {path} must have lines of the form 'flag: value'.")
    for name, value in recipe.items():
        if isinstance(value, list) and any(isinstance(item, dict) for item in value):
            raise InputError(f"In the recipe {path}, an item of {name} has a colon. Put it in quotes.")
        if value is False and str(name).endswith("strategy"):
            recipe[name] = "no"  # as in `save_strategy: no`, which YAML reads as false
    return recipe
