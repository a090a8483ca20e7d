"""Call the reward functions as TRL does, and move their credit from characters to tokens."""

import asyncio
import inspect
import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from torch import nn

from trl_vlm_halluc.errors import InputError
from trl_vlm_halluc.models.generation import Completion
from trl_vlm_halluc.ppo.episodes import Example
from trl_vlm_halluc.rewards.base import Credit

RewardFunc = Callable[..., Any]


@dataclass
class Scores:
    totals: list[float]
    credits: list[list[Credit]]  # the parts of each total that belong to a span
    logged: dict[str, list[float]]  # each function's rewards, and what it gave to `log_metric`
    extra: dict[str, list[Any]]  # what they gave to `log_extra`


class Scorer:
    def __init__(self, funcs: RewardFunc | Sequence[RewardFunc], weights: Sequence[float] | None) -> None:
        self.funcs: list[Any] = list(funcs) if isinstance(funcs, list | tuple) else [funcs]
        self.weights = list(weights or [1.0] * len(self.funcs))
        if not self.funcs or any(isinstance(func, nn.Module | type) or not callable(func) for func in self.funcs):
            raise InputError("reward_funcs takes functions, or instances such as FaithfulCaptionReward().")
        if len(self.weights) != len(self.funcs):
            raise InputError(f"There are {len(self.funcs)} reward functions, but {len(self.weights)} reward_weights.")
        self._runner = asyncio.Runner()  # one loop for the run: async clients are bound to their first

    def check_columns(self, columns: Sequence[str]) -> None:
        for func in self.funcs:
            if missing := [name for name in getattr(func, "columns", ()) if name not in columns]:
                raise InputError(f"{reward_name(func)} needs the data set to have a column '{missing[0]}'.")

    def __call__(self, examples: Sequence[Example], completions: Sequence[Completion], state: Any) -> Scores:
        scores = Scores([0.0] * len(examples), [[] for _ in examples], defaultdict(list), {})
        kwargs = {name: [example.row[name] for example in examples] for name in examples[0].row if name != "prompt"}
        kwargs["prompts"] = [example.row.get("prompt") or example.instruction for example in examples]
        kwargs["completions"] = [
            completion.text if isinstance(prompt, str) else [{"role": "assistant", "content": completion.text}]
            for prompt, completion in zip(kwargs["prompts"], completions, strict=True)
        ]
        kwargs["completion_ids"] = [completion.token_ids for completion in completions]
        hooks = {
            "trainer_state": state,
            "log_metric": lambda name, value: scores.logged[name].append(value),
            "log_extra": scores.extra.__setitem__,
        }

        for func, weight in zip(self.funcs, self.weights, strict=True):
            rewards = self._awaited(func(**kwargs, **hooks))
            if not hasattr(rewards, "__len__") or len(rewards) != len(examples):
                raise InputError(
                    f"The reward {reward_name(func)} must return one number for each of {len(examples)} captions."
                )
            spans = func.credit(**kwargs, **hooks) if hasattr(func, "credit") else [[]] * len(examples)
            for row, (reward, credits) in enumerate(zip(rewards, spans, strict=True)):
                if reward is None:  # TRL's way to say that a function does not apply
                    continue
                for value in (reward, *(value for _, _, value in credits)):
                    if not math.isfinite(value):
                        raise InputError(
                            f"The reward {reward_name(func)} returned {'NaN' if math.isnan(value) else value} for "
                            f"image {examples[row].row.get('image_id', '')} and the caption {completions[row].text!r}."
                        )
                scores.totals[row] += weight * float(reward)
                scores.credits[row] += [Credit(start, end, weight * value) for start, end, value in credits]
                scores.logged[f"rewards/{reward_name(func)}/mean"].append(float(reward))
        return scores

    def _awaited(self, result: Any) -> Any:
        if not inspect.iscoroutine(result):
            return result
        with ThreadPoolExecutor(1) as thread:  # in a notebook, this thread already runs a loop
            return thread.submit(self._runner.run, result).result()


def reward_name(func: RewardFunc) -> str:
    return getattr(func.func if isinstance(func, partial) else func, "__name__", type(func).__name__)


def credit_per_token(
    credits: Sequence[Credit], completion: Completion, text: Callable[[list[int]], str]
) -> list[float]:
    """Each span's value goes to the token that completes it: "tennis" could still have become "tennis court"."""
    ids = completion.token_ids
    written = cache(lambda token: len(text(ids[: token + 1]).lstrip()))
    values = [0.0] * len(ids)
    for start, end, value in credits:
        is_stop = start >= len(completion.text)
        values[-1 if is_stop else bisect_left(range(len(ids) - 1), end, key=written)] += value
    return values
