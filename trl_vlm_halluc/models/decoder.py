"""Run a causal text decoder over whole responses, or a token at a time."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from trl_vlm_halluc.models import attention
from trl_vlm_halluc.models.families.base import Family
from trl_vlm_halluc.models.packing import Packed, Prompt, pack


class CausalDecoder:
    """Turns prompts and tokens into the hidden states that predict the next token. `embed` maps ids to vectors."""

    def __init__(self, family: Family, embed: Callable[[Tensor], Tensor]) -> None:
        self.family, self.embed = family, embed
        family.text_model.config._attn_implementation = attention.IMPLEMENTATION

    def read(self, prompts: Sequence[Prompt], responses: Sequence[Sequence[int]]) -> Tensor:
        """The state before each response token, row after row: [total response tokens, H]."""
        return self.run_packed(pack(prompts, [response[:-1] for response in responses], self.family.model.device))

    def start(self, prompts: Sequence[Prompt], max_new_tokens: int) -> CausalDecoding:
        return CausalDecoding(self, prompts, max_new_tokens)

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


class CausalDecoding:
    def __init__(self, decoder: CausalDecoder, prompts: Sequence[Prompt], max_new_tokens: int) -> None:
        device = decoder.family.model.device
        packed = pack(prompts, [[]] * len(prompts), device)
        self.decoder = decoder
        self.cache = packed.plan.record(max_new_tokens)
        self.positions = torch.stack([prompt.next_position for prompt in prompts], -2).to(device)  # [..., B, 1]
        self.hidden = decoder.run_packed(packed)

    def feed(self, tokens: Tensor) -> None:
        self.cache.advance()
        embeds = self.decoder.embed(tokens[:, None])
        self.hidden = self.decoder.run(self.positions, self.cache, inputs_embeds=embeds)[:, 0]
        self.positions = self.positions + 1

    def keep(self, rows: Tensor) -> None:
        self.cache.keep(rows)
        self.positions = self.positions[..., rows, :]
