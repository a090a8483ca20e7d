"""Attention that shares a photo's prefix between its captions.

The stock decoder layers run unchanged. Only their attention call is replaced, through transformers' own interface,
by the `plan` passed with the forward pass. No `Cache` is involved, so activation checkpointing has none to drop.
"""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.utils.rnn import pad_sequence
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

from trl_vlm_halluc.kernels import dense_attention, suits_dense_attention

IMPLEMENTATION = "shared_prefix"
VISION_IMPLEMENTATION = "dense_on_cpu"
# cuDNN, which an H100 tries first, plans anew for each shape, and ours change with every batch.
_ALL_BUT_CUDNN = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH, SDPBackend.OVERRIDEABLE]


class Segments:
    """Runs of packed tokens that attend causally, as one left-padded batch.

    `visible[i]` holds the packed indices that segment i may see; its last `lengths[i]` are its own tokens.
    """

    def __init__(self, visible: Sequence[Tensor], lengths: Sequence[int], device: torch.device) -> None:
        keys = pad_sequence(list(visible), batch_first=True, padding_value=-1, padding_side="left")  # [S, K]
        key_slots = torch.arange(keys.shape[1])
        query_slots = key_slots[-max(lengths) :]
        own = query_slots >= keys.shape[1] - torch.tensor(lengths)[:, None]  # [S, Q]
        # A padding query sees itself, which keeps its discarded output finite.
        mask = (key_slots < query_slots[:, None]) & (keys >= 0)[:, None] | (key_slots == query_slots[:, None])

        self.is_token = (keys >= 0).to(device)
        self.keys = keys.clamp(min=0).to(device)
        self.queries = self.keys[:, -max(lengths) :]
        self.own = own.flatten().nonzero().squeeze(1).to(device)
        self.mask = mask[:, None].to(device)


def gather(packed: Tensor, index: Tensor) -> Tensor:
    """[1, heads, N, D] -> [S, heads, T, D] for an index of [S, T]."""
    return packed[0].transpose(0, 1).index_select(0, index.flatten()).unflatten(0, index.shape).transpose(1, 2)


def attend(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, scaling: float | None) -> Tensor:
    if query.is_cpu:
        return nn.functional.scaled_dot_product_attention(query, key, value, mask, scale=scaling, enable_gqa=True)
    if (copies := query.shape[1] // key.shape[1]) > 1:  # fused kernels take a mask or shared key heads, but not both
        key, value = key.repeat_interleave(copies, 1), value.repeat_interleave(copies, 1)
    with sdpa_kernel(_ALL_BUT_CUDNN):
        return nn.functional.scaled_dot_product_attention(query, key, value, mask, scale=scaling)


class Plan(Protocol):
    """Which tokens of a forward pass see which."""

    def attend(self, layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, scaling: float | None) -> Tensor:
        """From [B, heads, T, D] to [B, T, heads, D]."""


class PackedAttention:
    """The plan of a pass over [every prefix once, every row's continuation], packed with no padding."""

    def __init__(self, prefixes: Segments, rows: Segments) -> None:
        self.prefixes, self.rows = prefixes, rows
        self.record: Callable[[nn.Module, Tensor, Tensor], None] | None = None  # given each layer's keys and values

    def attend(self, layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, scaling: float | None) -> Tensor:
        if self.record:
            self.record(layer, key, value)
        outputs = []
        for segments in (self.prefixes, self.rows):
            keys, values = gather(key, segments.keys), gather(value, segments.keys)
            output = attend(gather(query, segments.queries), keys, values, segments.mask, scaling)
            outputs.append(output.transpose(1, 2).flatten(0, 1).index_select(0, segments.own))
        return torch.cat(outputs)[None]  # [1, N, heads, D]


def _attention(
    layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, mask: Any, plan: Plan | None = None, **kwargs: Any
) -> tuple[Tensor, None]:
    if plan is None:  # the backbone's own `forward` and `generate` keep working
        return sdpa_attention_forward(layer, query, key, value, mask, **kwargs)
    return plan.attend(layer, query, key, value, kwargs.get("scaling")), None


def _vision_attention(
    layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, **kwargs: Any
) -> tuple[Tensor, None]:
    if suits_dense_attention(query) and (mask is None or mask.all()):
        return dense_attention(query, key, value, kwargs["scaling"]), None
    return sdpa_attention_forward(layer, query, key, value, mask, **kwargs)


for name, function in ((IMPLEMENTATION, _attention), (VISION_IMPLEMENTATION, _vision_attention)):
    AttentionInterface.register(name, function)
    AttentionMaskInterface.register(name, sdpa_mask)
