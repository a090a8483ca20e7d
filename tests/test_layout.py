import ast
import subprocess
import sys
from pathlib import Path

import pytest

import trl_vlm_halluc

PACKAGE = Path(trl_vlm_halluc.__file__).parent
LAYERS = """errors storage prompts processes recipes kernels objects metrics vision data models clients evaluation
rewards ppo bbvpe demo cli __main__"""


def test_imports_point_one_way():
    order, wrong = LAYERS.split(), []
    for path in set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"}:
        own = order.index(path.relative_to(PACKAGE).parts[0].removesuffix(".py"))
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("trl_vlm_halluc"):
                layers = node.module.split(".")[1:2] or [alias.name for alias in node.names]
                wrong += [(path.name, layer) for layer in layers if layer in order[own + 1 :]]
    assert not wrong


@pytest.mark.parametrize("command", ["", "train", "demo", "export", "eval", "label", "score chair"])
def test_help_imports_nothing_heavy(command):
    argv = [sys.executable, "-X", "importtime", "-m", "trl_vlm_halluc", *command.split(), "--help"]
    done = subprocess.run(argv, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "argparse" in imported and not imported & {"torch", "transformers", "datasets", "evaluate"}
