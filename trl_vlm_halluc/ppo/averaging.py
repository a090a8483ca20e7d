"""A running mean of the adapter's weights. It is what a run saves and evaluates, since single steps are noisy."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from transformers import TrainerCallback

from trl_vlm_halluc.ppo import zero


class WeightAverage(TrainerCallback):
    """An exponential mean whose span is `share` of the steps so far.

    It does not depend on the run's length, so a run can be extended exactly. When training ends, the mean replaces the
    weights.
    """

    def __init__(self, parameters: Mapping[str, Tensor], share: float) -> None:
        self.parameters, self.share = parameters, share
        self.mean: dict[str, Tensor] = {}  # empty outside training

    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        weight = min(2 / (self.share * state.global_step + 1), 1.0)
        with zero.gathered(self.parameters.values()):
            for name, parameter in self.parameters.items():
                latest = parameter.detach().float()
                self.mean[name] = self.mean.get(name, latest).to(latest.device).lerp(latest, weight)

    def on_train_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        with zero.gathered(self.parameters.values(), write=True):
            self._assign(self.mean)
        self.mean = {}

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Inside, the model has the mean. Its parameters must be whole."""
        latest = {name: self.parameters[name].detach().clone() for name in self.mean}
        self._assign(self.mean)
        try:
            yield
        finally:
            self._assign(latest)

    @torch.no_grad()
    def _assign(self, values: Mapping[str, Tensor]) -> None:
        for name, value in values.items():
            self.parameters[name].copy_(value)
