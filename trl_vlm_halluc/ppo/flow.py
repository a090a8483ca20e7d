"""Fit `Trainer`'s logging, saving and stopping to rollouts."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from accelerate.utils import gather_object
from transformers import TrainerCallback


class RolloutFlow(TrainerCallback):
    """Logs at the end of each rollout, holds a due save until then, and turns a signal into a save and a stop."""

    def __init__(self, photos: int) -> None:
        self.photos = photos
        self.save_is_due = False
        self.signal: int | None = None

    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        rollouts, steps_into_next = divmod(state.global_step, args.steps_per_rollout)
        # For `Trainer` the whole run is one epoch. For the user an epoch is a pass over the photos.
        one_pass = self.photos * args.num_generations
        state.epoch = state.global_step / args.steps_per_rollout * args.batch_size / one_pass
        if not steps_into_next and (rollouts * args.batch_size) % one_pass < args.batch_size:
            control.should_save |= args.save_strategy == "epoch"
            control.should_evaluate |= args.eval_strategy == "epoch"

        # Every process stops at the same step, whichever of them was told to.
        signals, stops = zip(*gather_object([(self.signal, control.should_training_stop)]), strict=True)
        self.signal = next(filter(None, signals), None)
        control.should_training_stop = any(stops)
        control.should_save |= any(stops) and args.save_strategy != "no"
        if self.signal:
            control.should_training_stop = control.should_save = True
        may_save = not steps_into_next or control.should_training_stop
        control.should_log |= may_save
        self.save_is_due |= control.should_save
        control.should_save = self.save_is_due and may_save
        self.save_is_due &= not may_save

    @contextmanager
    def stopping_on_signals(self) -> Iterator[None]:
        """Ctrl-C and SIGTERM take effect once the step and a checkpoint are done. A second one acts at once."""
        numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
        previous = {number: signal.getsignal(number) for number in numbers}

        def restore() -> None:
            for number, handler in previous.items():
                signal.signal(number, handler)

        def note(number: int, frame: Any) -> None:
            self.signal = number
            restore()

        self.signal = None
        for number in numbers:
            signal.signal(number, note)
        try:
            yield
        finally:
            restore()
        if self.signal == signal.SIGINT:
            raise KeyboardInterrupt
        if self.signal:
            raise SystemExit(128 + self.signal)
