"""Lay out prompts and responses as one sequence, with each photo's prefix in it once."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

import torch
from torch import Tensor

from trl_vlm_halluc.models.attention import PackedAttention, Segments


@dataclass(frozen=True, eq=False)
class Prompt:
    """A photo and an instruction, ready for the text decoder."""

    image_key: str  # prompts with one key have the same `image_embeds`, and share their common start
    ids: list[int]
    image_embeds: Tensor  # [image tokens, H]
    positions: Tensor  # [..., len(ids)]; a family with several position axes puts them first

    @property
    def next_position(self) -> Tensor:
        return self.positions[..., -1:] + 1


@dataclass(frozen=True)
class Packed:
    ids: Tensor  # [N]
    positions: Tensor  # [..., N]
    photos: list[Prompt]  # one prompt a prefix, in the order of their image tokens in `ids`
    plan: PackedAttention
    outputs: Tensor  # indices of each row's last prompt token and of the tokens after it, row by row
    shared: list[Tensor]  # indices of each row's prefix
    own: list[Tensor]  # and of the rest of it


def pack(prompts: Sequence[Prompt], continuations: Sequence[Sequence[int]], device: torch.device) -> Packed:
    groups: dict[str, list[Prompt]] = {}
    for prompt in prompts:
        groups.setdefault(prompt.image_key, []).append(prompt)

    ids: list[int] = []
    positions: list[Tensor] = []

    def append(tokens: Sequence[int], token_positions: Tensor) -> Tensor:
        ids.extend(tokens)
        positions.append(token_positions)
        return torch.arange(len(ids) - len(tokens), len(ids))

    prefixes = {}
    for key, group in groups.items():
        # The last prompt token stays with its row: its output predicts the row's first token.
        columns = zip(*(prompt.ids[:-1] for prompt in group), strict=False)
        shared = [column[0] for column in takewhile(lambda column: len(set(column)) == 1, columns)]
        prefixes[key] = append(shared, group[0].positions[..., : len(shared)])

    own, outputs = [], []
    for prompt, continuation in zip(prompts, continuations, strict=True):
        prefix = prefixes[prompt.image_key]
        row_positions = torch.cat([prompt.positions, prompt.next_position + torch.arange(len(continuation))], -1)
        own.append(append([*prompt.ids[len(prefix) :], *continuation], row_positions[..., len(prefix) :]))
        outputs.append(own[-1][-len(continuation) - 1 :])

    row_prefixes = [prefixes[prompt.image_key] for prompt in prompts]
    plan = PackedAttention(
        Segments(list(prefixes.values()), [len(prefix) for prefix in prefixes.values()], device),
        Segments([torch.cat(row) for row in zip(row_prefixes, own, strict=True)], list(map(len, own)), device),
    )
    return Packed(
        ids=torch.tensor(ids, device=device),
        positions=torch.cat(positions, -1).to(device),
        photos=[group[0] for group in groups.values()],
        plan=plan,
        outputs=torch.cat(outputs).to(device),
        shared=row_prefixes,
        own=own,
    )
