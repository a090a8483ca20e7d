"""Recipes: YAML files whose keys are a command's flags."""

from pathlib import Path
from typing import Any

from trl_vlm_halluc.errors import InputError
from trl_vlm_halluc.storage import StrPath


def read_recipe(path: StrPath) -> dict[str, Any]:
    """A recipe's settings, over those of the recipe that its `extends` names, relative to itself."""
    import yaml

    settings: dict[str, Any] = {}
    seen, current = set(), Path(path)
    while current.resolve() not in seen:
        seen.add(current.resolve())
        try:
            recipe = yaml.safe_load(current.read_bytes())
        except yaml.YAMLError as error:
            raise InputError(f"The recipe {current} is not valid YAML: {error}") from error
        if not isinstance(recipe, dict):
            raise InputError(f"The recipe {current} must have lines of the form 'flag: value'.")
        parent = recipe.pop("extends", None)
        settings = recipe | settings
        if parent is None:
            return settings
        current = current.parent / str(parent)
    raise InputError(f"The recipe {current} extends itself.")
