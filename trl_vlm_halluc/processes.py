"""Share work between the processes of `accelerate launch` or `torchrun`. With one process, nothing is imported."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_rank_and_count = ContextVar("rank_and_count", default=(0, 1))


@contextmanager
def sharing_work() -> Iterator[None]:
    """Inside this, detecting, captioning and evaluating are split between the processes, which must all call them.

    The commands always use it. It is not the default in Python, where one process may make such a call alone.
    """
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield
        return
    import torch
    from accelerate import PartialState

    state = PartialState(cpu=not torch.accelerator.is_available())
    token = _rank_and_count.set((state.process_index, state.num_processes))
    try:
        yield
    finally:
        _rank_and_count.reset(token)


def is_main_process() -> bool:
    return _rank_and_count.get()[0] == 0


def shared[Result](work: Callable[[slice], list[Result]]) -> list[Result]:
    """Call `work` with this process's slice of the items, and give all results in order. No item is done twice."""
    rank, count = _rank_and_count.get()
    own = work(slice(rank, None, count))
    if count == 1:
        return own
    from accelerate.utils import gather_object

    parts = gather_object([own])
    return [parts[index % count][index // count] for index in range(sum(map(len, parts)))]
