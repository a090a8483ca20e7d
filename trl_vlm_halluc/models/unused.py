"""Keep peft and accelerate from importing libraries that a run does not use.

They import bitsandbytes and DeepSpeed wherever those are installed, only to ask whether an object is of one of their
classes. That takes seconds and prints warnings. No such object exists until something else has imported the library.
"""

import sys
from types import ModuleType


def count_as_absent_until_imported(library: str, module: ModuleType, *checks: str) -> None:
    """Replace the functions with which `module` asks whether `library` is there."""
    for check in checks:
        setattr(module, check, lambda: sys.modules.get(library) is not None)
