"""A progress bar that keeps moving while a batch of replies is under way."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar

from tqdm.auto import tqdm

from trl_vlm_halluc.processes import is_main_process

REFRESH_SECONDS = 2
_FORMAT = "{l_bar}{bar}| {n:.1f}/{total} photos [{elapsed}<{remaining}{postfix}]"

# A client tells it how many photos' work it has done since its last reply. It reaches one through any wrapper.
report_progress = ContextVar[Callable[[float], None]]("report_progress", default=lambda photos: None)


def with_progress[Question, Answer](
    ask: Callable[[Iterable[Question]], Iterable[Answer]], questions: Iterable[Question], total: int, description: str
) -> list[Answer]:
    answers: list[Answer] = []
    finished = threading.Event()
    # Only the overall mean turns batches into a steady estimate of the time left.
    bar = tqdm(None, description, total, bar_format=_FORMAT, smoothing=0, miniters=0, disable=not is_main_process())

    def advance(photos: float) -> None:
        bar.update(max(0, min(len(answers) + photos, total) - bar.n))

    def read() -> Iterator[Question]:
        for count, question in enumerate(questions, 1):  # a router takes seconds over each, before any is asked
            bar.set_postfix_str(f"{count} started", refresh=False)
            yield question

    def tick() -> None:
        while not finished.wait(REFRESH_SECONDS):
            bar.refresh()

    clock = threading.Thread(target=tick, daemon=True)
    with bar, report_progress.set(advance):
        clock.start()
        try:
            for answer in ask(read()):
                answers.append(answer)
                advance(0)
        finally:
            finished.set()
            clock.join()
    return answers
