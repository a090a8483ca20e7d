import ast
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import trl_vlm_halluc
from trl_vlm_halluc.errors import InputError, import_extra

PACKAGE = Path(trl_vlm_halluc.__file__).parent
LAYERS = """errors overrides settings storage prompts processes publishing recipes kernels objects claims metrics
vision data models clients verifiers evaluation rewards rollouts ppo bbvpe demo cli __main__"""


def test_imports_point_one_way():
    order, wrong = LAYERS.split(), []
    for path in set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"}:
        own = order.index(path.relative_to(PACKAGE).parts[0].removesuffix(".py"))
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("trl_vlm_halluc"):
                layers = node.module.split(".")[1:2] or [alias.name for alias in node.names]
                wrong += [(path.name, layer) for layer in layers if layer in order[own + 1 :]]
    assert not wrong


def test_every_library_that_the_package_imports_is_declared():
    project = tomllib.loads((PACKAGE.parent / "pyproject.toml").read_text())["project"]
    extras = [line for extra, lines in project["optional-dependencies"].items() if extra != "dev" for line in lines]
    declared = {canonicalize_name(Requirement(line).name) for line in [*project["dependencies"], *extras]}
    imported = set()
    for node in (node for path in PACKAGE.rglob("*.py") for node in ast.walk(ast.parse(path.read_bytes()))):
        if isinstance(node, ast.Import):
            imported |= {alias.name.partition(".")[0] for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and not node.level:
            imported.add(node.module.partition(".")[0])
    owners = packages_distributions()
    libraries = imported - sys.stdlib_module_names - {"trl_vlm_halluc"}
    assert not {name for name in libraries if not declared & set(map(canonicalize_name, owners.get(name, ())))}


def test_a_missing_extra_gives_one_line_that_names_its_packages():
    with pytest.raises(
        InputError, match=r"""^absent is not installed.*'heic' extra: pip install "pillow-heif>=[\d.]+"$"""
    ):
        import_extra("absent", "heic")
