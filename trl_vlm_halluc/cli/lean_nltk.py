"""Import NLTK without SciPy and scikit-learn, which it tries for features that no command uses.

They take four fifths of its import time. Only commands do this: a program that imports this package may want them.
"""

import importlib
import sys


def import_lean_nltk() -> None:
    hidden = [name for name in ("scipy", "sklearn") if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]  # None makes an import fail at once
    try:
        importlib.import_module("nltk")
    finally:
        for name in hidden:
            del sys.modules[name]
