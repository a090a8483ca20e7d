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
from trl_vlm_halluc.rewards.base import Assessment, Completions, Credit, Reward
from trl_vlm_halluc.rollouts.episodes import Example

RewardFunc = Callable[..., Any]


@dataclass
class Scores:
    totals: list[float]
    credits: list[list[Credit]]  # the parts of each total that belong to a span
    logged: dict[str, list[float]]  # each function's rewards, and what it gave to `log_metric`
    extra: dict[str, list[Any]]  # what they gave to `log_extra`


class _Function(Reward):
    """A user's function or object, which may be async and may have a method `credit`."""

    def __init__(self, func: RewardFunc, runner: asyncio.Runner) -> None:
        self.func, self._runner = func, runner
        self.columns, self.vocabulary = getattr(func, "columns", ()), getattr(func, "vocabulary", None)
        self._credit = getattr(func, "credit", None)

    def assess(self, completions: Completions, **kwargs: Any) -> list[Assessment]:
        totals = self.func(completions=completions, **kwargs)
        if inspect.iscoroutine(totals):
            with ThreadPoolExecutor(1) as thread:  # in a notebook, this thread already runs a loop
                totals = thread.submit(self._runner.run, totals).result()
        if not hasattr(totals, "__len__") or len(totals) != len(completions):
            raise InputError(
                f"The reward {reward_name(self.func)} must return one number for each of {len(completions)} captions."
            )
        credits = self._credit(completions=completions, **kwargs) if self._credit else [()] * len(totals)
        return list(map(Assessment, totals, credits, strict=True))


class Scorer:
    def __init__(self, funcs: RewardFunc | Sequence[RewardFunc], weights: Sequence[float] | None = None) -> None:
        self.funcs: list[Any] = list(funcs) if isinstance(funcs, list | tuple) else [funcs]
        self.weights = list(weights or [1.0] * len(self.funcs))
        if not self.funcs or any(isinstance(func, nn.Module | type) or not callable(func) for func in self.funcs):
            raise InputError("reward_funcs takes functions, or instances such as ClaimReward().")
        if len(self.weights) != len(self.funcs):
            raise InputError(f"There are {len(self.funcs)} reward functions, but {len(self.weights)} reward_weights.")
        runner = asyncio.Runner()  # one loop for the run: async clients are bound to their first
        self.rewards = [func if isinstance(func, Reward) else _Function(func, runner) for func in self.funcs]
        self.lessons = {lesson for reward in self.rewards for lesson in reward.lessons}
        self.vocabulary = next((own.vocabulary for own in self.rewards if own.vocabulary is not None), None)

    def prepare(self) -> None:
        for reward in self.rewards:
            reward.prepare()

    def check_columns(self, columns: Sequence[str]) -> None:
        for func, reward in zip(self.funcs, self.rewards, strict=True):
            if missing := [name for name in reward.columns if name not in columns]:
                raise InputError(f"{reward_name(func)} needs the data set to have a column '{missing[0]}'.")

    def __call__(
        self,
        examples: Sequence[Example],
        completions: Sequence[Completion],
        state: Any = None,
        base_lengths: Callable[[Sequence[Example]], list[float]] | None = None,
    ) -> Scores:
        scores = Scores([0.0] * len(examples), [[] for _ in examples], defaultdict(list), {})
        kwargs = {name: [example.row[name] for example in examples] for name in examples[0].row if name != "prompt"}
        kwargs["prompts"] = [example.row.get("prompt") or example.instruction for example in examples]
        kwargs["completions"] = [
            completion.text if isinstance(prompt, str) else [{"role": "assistant", "content": completion.text}]
            for prompt, completion in zip(kwargs["prompts"], completions, strict=True)
        ]
        kwargs["completion_ids"] = [completion.token_ids for completion in completions]
        if base_lengths and "base_words" not in kwargs and any(own.follows_base_length for own in self.rewards):
            kwargs["base_words"] = base_lengths(examples)
        hooks = {
            "trainer_state": state,
            "log_metric": lambda name, value: scores.logged[name].append(value),
            "log_extra": scores.extra.__setitem__,
        }

        for name, reward, weight in zip(map(reward_name, self.funcs), self.rewards, self.weights, strict=True):
            for row, (total, credits) in enumerate(reward.assess(**kwargs, **hooks)):
                if total is None:
                    continue
                for value in (total, *(value for _, _, value in credits)):
                    if not math.isfinite(value):
                        raise InputError(
                            f"The reward {name} returned {'NaN' if math.isnan(value) else value} for "
                            f"image {examples[row].row.get('image_id', '')} and the caption {completions[row].text!r}."
                        )
                scores.totals[row] += weight * float(total)
                scores.credits[row] += [Credit(start, end, weight * value) for start, end, value in credits]
                scores.logged[f"rewards/{name}/mean"].append(float(total))
        return scores


def reward_name(func: RewardFunc) -> str:
    return getattr(func.func if isinstance(func, partial) else func, "__name__", type(func).__name__)


def token_finder(ids: list[int], text: Callable[[list[int]], str]) -> Callable[[int], int]:
    """From a number of the caption's characters to the index of the token that completes them."""
    written = cache(lambda token: len(text(ids[: token + 1]).lstrip()))
    return partial(bisect_left, range(len(ids) - 1), key=written)


def credit_per_token(
    credits: Sequence[Credit], completion: Completion, text: Callable[[list[int]], str]
) -> list[float]:
    """Each span's value goes to the token that completes it: "tennis" could still have become "tennis court"."""
    token_at = token_finder(completion.token_ids, text)
    values = [0.0] * len(completion.token_ids)
    for start, end, value in credits:
        is_stop = start >= len(completion.text)
        values[-1 if is_stop else token_at(end)] += value
    return values
