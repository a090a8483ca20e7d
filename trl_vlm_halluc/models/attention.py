"""Attention that shares a photo's prefix between its captions.

The stock decoder layers run unchanged. Only their attention call is replaced, through transformers' own interface,
by the `plan` passed with the forward pass. No `Cache` is involved, so activation checkpointing has none to drop.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

from trl_vlm_halluc.kernels import dense_attention, suits_dense_attention

IMPLEMENTATION = "shared_prefix"
VISION_IMPLEMENTATION = "dense_on_cpu"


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


def _gather(packed: Tensor, index: Tensor) -> Tensor:
    """[1, heads, N, D] -> [S, heads, T, D] for an index of [S, T]."""
    return packed[0].transpose(0, 1).index_select(0, index.flatten()).unflatten(0, index.shape).transpose(1, 2)


def _masked_attention(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, scaling: float | None) -> Tensor:
    if not query.is_cpu:  # an accelerator's fused kernels take a mask or shared key heads, but not both
        key, value = (tensor.repeat_interleave(query.shape[1] // key.shape[1], 1) for tensor in (key, value))
    return nn.functional.scaled_dot_product_attention(query, key, value, mask, scale=scaling, enable_gqa=query.is_cpu)


class KeyValueCache:
    """The plan of a decoding step: one new token a row, over keys and values that are allocated once."""

    def __init__(self, is_token: Tensor, new_tokens: int) -> None:
        self.length = is_token.shape[1]
        self.is_token = nn.functional.pad(is_token, (0, new_tokens), value=True)  # [B, capacity]
        self.layers: dict[nn.Module, Tensor] = {}  # [B, 2, heads, capacity, D]

    def fill(self, layer: nn.Module, key: Tensor, value: Tensor) -> None:
        rows, heads, _, size = key.shape
        self.layers[layer] = key.new_empty(rows, 2, heads, self.is_token.shape[1], size)
        self._write(layer, 0, key, value)

    def _write(self, layer: nn.Module, start: int, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
        keys, values = self.layers[layer][:, :, :, : self.length].unbind(1)
        keys[:, :, start:], values[:, :, start:] = key, value
        return keys, values

    def advance(self) -> None:
        """Make room for the next token."""
        self.length += 1

    def keep(self, rows: Tensor) -> None:
        """Reduce the batch to `rows`. Only a row that changes place is copied."""
        moved = (rows != torch.arange(len(rows), device=rows.device)).nonzero().squeeze(1)
        sources = rows[moved]
        self.is_token = self.is_token[rows]
        for layer, stored in self.layers.items():
            stored[moved, :, :, : self.length] = stored[sources, :, :, : self.length]
            self.layers[layer] = stored[: len(rows)]

    def attend(self, layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, scaling: float | None) -> Tensor:
        keys, values = self._write(layer, self.length - 1, key, value)
        rows, heads, _, size = query.shape
        # Query heads that share a key head go in as its several queries, so each key is read once.
        grouped = query.reshape(rows, keys.shape[1], -1, size)
        mask = self.is_token[:, None, None, : self.length]
        output = nn.functional.scaled_dot_product_attention(grouped, keys, values, mask, scale=scaling)
        return output.reshape(rows, 1, heads, size)


class PackedAttention:
    """The plan of a pass over [every prefix once, every row's continuation], packed with no padding."""

    def __init__(self, prefixes: Segments, rows: Segments) -> None:
        self.prefixes, self.rows = prefixes, rows
        self.cache: KeyValueCache | None = None

    def record(self, new_tokens: int) -> KeyValueCache:
        """Keep the rows' keys and values, for decoding to go on from."""
        self.cache = KeyValueCache(self.rows.is_token, new_tokens)
        return self.cache

    def attend(self, layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, scaling: float | None) -> Tensor:
        outputs = []
        for segments in (self.prefixes, self.rows):
            keys, values = _gather(key, segments.keys), _gather(value, segments.keys)
            queries = _gather(query, segments.queries)
            output = _masked_attention(queries, keys, values, segments.mask, scaling)
            outputs.append(output.transpose(1, 2).flatten(0, 1).index_select(0, segments.own))
        if self.cache is not None:
            self.cache.fill(layer, keys, values)
        return torch.cat(outputs)[None]  # [1, N, heads, D]


Plan = PackedAttention | KeyValueCache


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
