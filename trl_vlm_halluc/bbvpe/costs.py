"""What routing adds to a caption, in seconds and FLOPs, with no cache to help."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from PIL import Image
from torch.utils.flop_counter import FlopCounterMode

from trl_vlm_halluc.bbvpe.localisers import Localiser
from trl_vlm_halluc.bbvpe.router import Router
from trl_vlm_halluc.bbvpe.visual_prompts import mark
from trl_vlm_halluc.clients import Client
from trl_vlm_halluc.clients.local import LocalClient
from trl_vlm_halluc.overrides import overridden
from trl_vlm_halluc.prompts import DEFAULT_PROMPT


class Cost(NamedTuple):
    """Of one picture."""

    seconds: float
    tflops: float


def _linear_flops(inputs: Sequence[int], weight: Sequence[int], *args: Any, **kwargs: Any) -> int:
    return 2 * math.prod(inputs) * weight[0]


def _attention_flops(query: Sequence[int], key: Sequence[int], *args: Any, **kwargs: Any) -> int:
    return 4 * math.prod(query) * key[-2]


def measure(work: Callable[[Image.Image], object], pictures: Sequence[Image.Image]) -> Cost:
    """FLOPs are those of matrix products and convolutions on the first picture, once the weights are loaded."""
    cpu_kernels = {  # which PyTorch's counter would take for free
        torch.ops.mkldnn._linear_pointwise: _linear_flops,
        torch.ops.aten._scaled_dot_product_flash_attention_for_cpu: _attention_flops,
    }
    work(pictures[0])
    start = time.perf_counter()
    for picture in pictures:
        work(picture)
    seconds = (time.perf_counter() - start) / len(pictures)
    with FlopCounterMode(display=False, custom_mapping=cpu_kernels) as counter:
        work(pictures[0])
    return Cost(seconds, counter.get_total_flops() / 1e12)


def step_costs(
    client: Client, router: Router, localiser: Localiser, pictures: Sequence[Image.Image], max_new_tokens: int
) -> tuple[dict[str, Cost], float | None]:
    """The cost of each step, and a caption's tokens. A model that is only called is not measured."""

    def localise_and_draw(picture: Image.Image) -> None:
        if localiser.given is None:
            localiser.detector.run(picture)
        mark(picture, router.pool[router.best_fixed], localiser(picture))

    costs = {
        "route": measure(lambda picture: router.scorer(router.encoder.run(picture)), pictures),
        "mark": measure(localise_and_draw, pictures),
    }
    if not isinstance(client, LocalClient):
        return costs, None
    policy, tokens = client.policy, {}

    def caption(picture: Image.Image) -> None:
        tokens[id(picture)] = len(policy.generate([picture], [DEFAULT_PROMPT], max_new_tokens)[0].token_ids)

    with overridden(policy.features, max_bytes=0):
        costs["model"] = measure(caption, pictures)
    return costs, sum(tokens.values()) / len(tokens)


def row_cost(steps: Mapping[str, Cost], tokens: float | None, times: Mapping[str, float]) -> dict[str, float | None]:
    """A row takes each step so many `times` a picture. What it adds is known even where the model's own cost is not."""

    def total(names: Sequence[str]) -> Cost:
        return Cost(*(sum(times.get(name, 0) * steps[name][part] for name in names) for part in range(2)))

    added, whole = total(["route", "mark"]), total(list(steps)) if tokens else None
    return {
        "added_seconds": added.seconds,
        "added_tflops": added.tflops,
        "seconds": whole and whole.seconds,
        "ms_per_token": 1000 * whole.seconds / tokens if whole and tokens else None,
        "tflops": whole and whole.tflops,
    }
