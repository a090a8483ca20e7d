"""Keep peft and accelerate from importing libraries that a run does not use.

They import bitsandbytes and DeepSpeed wherever those are installed, only to ask whether an object is of one of their
classes. That takes seconds and prints warnings. No such object exists until something else has imported the library.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from accelerate.utils import other as unwrapping
from peft.tuners.lora import model as lora

from trl_vlm_halluc.overrides import overridden


@contextmanager
def skipping_unused_libraries() -> Iterator[None]:
    """Replace the checks in those two modules alone, for a while. Code that sets the libraries up still finds them."""
    has_bnb = _is_imported("bitsandbytes")
    with (
        overridden(lora, is_bnb_available=has_bnb, is_bnb_4bit_available=has_bnb),
        overridden(unwrapping, is_deepspeed_available=_is_imported("deepspeed")),
    ):
        yield


def _is_imported(name: str) -> Callable[[], bool]:
    return lambda: sys.modules.get(name) is not None
