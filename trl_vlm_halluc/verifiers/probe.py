"""A linear read-out of a model's state at the end of a question, fitted by benchmarks/calibrate.py.

Two thirds of the way up, the state already tells a false claim from a true one better than the model's own "yes" and
"no" do. The blocks above and the chat template's tail are then never run, which more than halves a claim's cost.
"""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Self

import torch
from torch import Tensor

from trl_vlm_halluc.models import Policy
from trl_vlm_halluc.models.policy import Photo
from trl_vlm_halluc.overrides import overridden

SHIPPED = Path(__file__).with_name("probe.json")


class Probe(NamedTuple):
    model_weights: list[str]  # the fingerprints of the only weights that it fits, in bf16 and in fp32
    blocks: int
    bias: float
    weights: list[float]

    @classmethod
    def shipped_for(cls, policy: Policy) -> Self | None:
        probe = cls(**json.loads(SHIPPED.read_bytes()))
        is_as_fitted = not (policy.has_adapter or policy.family.image_splitting)
        return probe if is_as_fitted and policy.weights_fingerprint in probe.model_weights else None

    def log_odds(self, states: Tensor) -> Tensor:
        return states @ states.new_tensor(self.weights) + self.bias


def question_states(policy: Policy, photo: Photo, questions: Sequence[str], blocks: int) -> Tensor:
    """The states [questions, H] after so many blocks, at each question's last token."""
    one, other = (policy.prompt(photo, text).ids for text in "ab")
    tail = next(count for count, (a, b) in enumerate(zip(one[::-1], other[::-1], strict=False)) if a != b)
    whole = (policy.prompt(photo, question) for question in questions)
    prompts = [replace(own, ids=own.ids[:-tail], positions=own.positions[..., :-tail]) for own in whole]
    model = policy.family.text_model
    with overridden(model, layers=model.layers[:blocks]), torch.inference_mode():
        return policy.decoder.read(prompts, [[0]] * len(prompts)).float()
