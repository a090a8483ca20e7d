"""Keep peft and accelerate from importing libraries that a run does not use.

They import bitsandbytes and DeepSpeed wherever those are installed, only to ask whether an object is of one of their
classes. That takes seconds and prints warnings. No such object exists until something else has imported the library.
"""

import sys

from accelerate.utils import other as unwrapping
from peft.tuners.lora import model as lora


def skip_unused_libraries() -> None:
    """Replace the checks in those two modules alone. Code that sets the libraries up still finds them."""
    lora.is_bnb_available = lora.is_bnb_4bit_available = lambda: sys.modules.get("bitsandbytes") is not None
    unwrapping.is_deepspeed_available = lambda: sys.modules.get("deepspeed") is not None
