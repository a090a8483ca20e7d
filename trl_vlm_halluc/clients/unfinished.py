"""A served model's replies last only until their output is finished: a server can change its weights and not say so."""

import logging
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from trl_vlm_halluc.storage import Output, cache_dir

logger = logging.getLogger(__name__)


class UnfinishedJob:
    """The folder of one job's replies, and how many of an earlier run's it has used."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.reused: set[str] = set()
        self._earlier = {path.stem for path in folder.glob("*/*.json")}

    def note_loaded(self, keys: Iterable[str]) -> None:
        self.reused |= self._earlier.intersection(keys)


# Not an argument of `ask`, so that it reaches a client through any wrapper of the user's.
current_job = ContextVar[UnfinishedJob | None]("current_job", default=None)


@contextmanager
def resuming(output: Output, finish: bool = True) -> Iterator[None]:
    """Keep served models' replies for this claimed output if the block fails, and drop them when it succeeds.

    Without `finish` they are kept either way, for a caller that writes later and then calls `forget_replies`.
    """
    folder = _folder(output)
    written_in_part = folder / "written_in_part"
    # Some photos may be refused every time. Deleting or overwriting such an output starts it afresh.
    if written_in_part.exists() and (output.overwrite or not output.present()):
        forget_replies(output)
    job = UnfinishedJob(folder)
    try:
        with current_job.set(job):
            yield
        if finish:
            forget_replies(output)
    finally:
        if output.written and folder.exists():
            written_in_part.touch()
        if job.reused:
            logger.warning(f"Reused {len(job.reused):,} replies from an earlier run that left this output unfinished.")


def forget_replies(output: Output) -> None:
    shutil.rmtree(_folder(output), ignore_errors=True)


def _folder(output: Output) -> Path:
    return cache_dir("unfinished") / output.key
