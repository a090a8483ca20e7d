"""Run a causal text decoder over whole responses, or a token at a time."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from trl_vlm_halluc.kernels import Replayed
from trl_vlm_halluc.models import attention
from trl_vlm_halluc.models.families.base import Family
from trl_vlm_halluc.models.generation import Decoding
from trl_vlm_halluc.models.key_values import BundleCache, RowCache
from trl_vlm_halluc.models.packing import Packed, Prompt, pack


class CausalDecoder:
    """The `Decoder` of the packed path. `embed` maps ids to vectors."""

    def __init__(self, family: Family, embed: Callable[[Tensor], Tensor]) -> None:
        self.family, self.embed = family, embed
        family.text_model.config._attn_implementation = attention.IMPLEMENTATION

    @property
    def shares_prefixes(self) -> bool:
        return self.family.model.device.type == "cuda"

    def read(self, prompts: Sequence[Prompt], responses: Sequence[Sequence[int]]) -> Tensor:
        return self.run_packed(pack(prompts, [response[:-1] for response in responses], self.family.model.device))

    def start(self, prompts: Sequence[Prompt], max_new_tokens: int) -> Decoding:
        decoding = BundleDecoding if self.shares_prefixes else RowDecoding
        return decoding(self, prompts, max_new_tokens)

    def step(self, tokens: Tensor, positions: Tensor, cache: RowCache | BundleCache) -> Tensor:
        """The states [B, H] after one more token a row. `positions` and `cache` move on, in place."""
        cache.advance()
        hidden = self.run(positions, cache, inputs_embeds=self.embed(tokens[:, None]))[:, 0]
        positions += 1
        return hidden

    def run_packed(self, packed: Packed) -> Tensor:
        ids = packed.ids[None]
        image_embeds = torch.cat([photo.image_embeds for photo in packed.photos]).to(ids.device)
        inputs = self.family.with_images(self.embed(ids), ids == self.family.image_token_id, image_embeds)
        return self.run(packed.positions[..., None, :], packed.plan, **inputs)[0, packed.outputs]

    def run(self, positions: Tensor, plan: attention.Plan, **inputs: Any) -> Tensor:
        # The plan has the real masks. Given any 4D mask, transformers builds none of its own.
        no_mask = positions.new_empty(0, 0, 0, 0)
        return self.family.text_model(
            **inputs, position_ids=positions, attention_mask=no_mask, use_cache=False, plan=plan
        ).last_hidden_state


class RowDecoding:
    """A batch that shrinks as its rows finish."""

    def __init__(self, decoder: CausalDecoder, prompts: Sequence[Prompt], max_new_tokens: int) -> None:
        packed = pack(prompts, [[]] * len(prompts), decoder.family.model.device)
        self.decoder = decoder
        self.cache = RowCache(packed.plan.rows, max_new_tokens)
        packed.plan.record = self.cache.fill
        self.hidden = decoder.run_packed(packed)
        self.positions = _next_positions(prompts).to(self.hidden.device)

    def feed(self, tokens: Tensor) -> None:
        self.hidden = self.decoder.step(tokens, self.positions, self.cache)

    def keep(self, rows: Tensor) -> None:
        self.cache.keep(rows)
        self.positions = self.positions[..., rows, :]


class BundleDecoding:
    """A batch of fixed shape, for a GPU: there a step costs what it reads, and Python is slower than its kernels."""

    def __init__(self, decoder: CausalDecoder, prompts: Sequence[Prompt], max_new_tokens: int) -> None:
        device = decoder.family.model.device
        packed = pack(prompts, [[]] * len(prompts), device)
        self.cache = cache = BundleCache(packed.shared, packed.own, max_new_tokens, device)
        packed.plan.record = cache.fill
        self.hidden = decoder.run_packed(packed)
        self.seats = cache.seats  # of the rows that are still running. The others go on, unread
        self.tokens = cache.seats.new_zeros(cache.size)
        given = _next_positions(prompts).to(device)
        positions = given.new_zeros(*given.shape[:-2], cache.size, 1).index_copy_(-2, cache.seats, given)
        self.step: Callable[[], Tensor] = partial(decoder.step, self.tokens, positions, cache)
        if device.type == "cuda" and not decoder.family.rescales_positions:
            self.step = Replayed(self.step)

    def feed(self, tokens: Tensor) -> None:
        self.tokens[self.seats] = tokens
        self.hidden = self.step()[self.seats]

    def keep(self, rows: Tensor) -> None:
        self.seats = self.seats[rows]


def _next_positions(prompts: Sequence[Prompt]) -> Tensor:
    return torch.stack([prompt.next_position for prompt in prompts], -2)  # [..., B, 1]
