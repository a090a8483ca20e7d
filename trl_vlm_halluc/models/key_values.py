"""The keys and values that decoding attends to, allocated once. Each class is the plan of one decoding step."""

from collections.abc import Sequence
from itertools import batched

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from trl_vlm_halluc.models.attention import Segments, attend, gather

_ALIGNMENT = 16  # fused kernels copy a mask whose rows are not a multiple of this


class RowCache:
    """Each row has its own copy of its prefix, so a finished row can leave. That suits a CPU, which pays by the row."""

    def __init__(self, rows: Segments, new_tokens: int) -> None:
        self.prompts, self.length = rows.keys, rows.keys.shape[1]
        self.is_token = nn.functional.pad(rows.is_token, (0, new_tokens), value=True)  # [B, capacity]
        self.layers: dict[nn.Module, Tensor] = {}  # [B, 2, heads, capacity, D]

    def fill(self, layer: nn.Module, key: Tensor, value: Tensor) -> None:
        """Take the prompts' part from a packed pass."""
        _, heads, _, size = key.shape
        self.layers[layer] = key.new_empty(len(self.prompts), 2, heads, self.is_token.shape[1], size)
        self._write(layer, 0, gather(key, self.prompts), gather(value, self.prompts))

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
        return attend(grouped, keys, values, mask, scaling).reshape(rows, 1, heads, size)


class BundleCache:
    """Rows of one photo share one copy of its prefix, and no shape or address ever changes, as a CUDA graph needs.

    A bundle has `width` seats, each for one row. Its keys are the prefix, the rest of each seat's prompt, and then one
    column a seat for each step. Seat s of bundle b is row `b * width + s` of the batch that the model runs on.
    """

    def __init__(self, prefixes: Sequence[Tensor], own: Sequence[Tensor], new_tokens: int, device: torch.device):
        """Each row's packed indices: those that it shares with the other rows of its photo, and the rest."""
        photos: dict[int, list[int]] = {}
        for row, prefix in enumerate(prefixes):
            photos.setdefault(int(prefix[0]), []).append(row)
        shared, private = max(map(len, prefixes)), max(map(len, own)) + new_tokens

        def split(width: int) -> list[tuple[int, ...]]:
            return [bundle for rows in photos.values() for bundle in batched(rows, width, strict=False)]

        self.width = width = min(map(len, photos.values()), key=lambda n: len(split(n)) * (shared + n * private))
        bundles = split(width)
        seats = {row: index * width + seat for index, rows in enumerate(bundles) for seat, row in enumerate(rows)}
        self.size = len(bundles) * width
        self.seats = torch.tensor([seats[row] for row in range(len(own))], device=device)

        indices, owners = [], []
        for rows in bundles:
            parts = [prefixes[rows[0]], *(own[row] for row in rows)]
            indices.append(torch.cat(parts))
            owners.append(torch.cat([torch.full_like(part, seat) for seat, part in enumerate(parts, -1)]))
        self.prompts = pad_sequence(indices, batch_first=True).to(device)
        owner = pad_sequence(owners, batch_first=True, padding_value=width)[:, None]  # -1 is every seat's
        sees = (owner == -1) | (owner == torch.arange(width)[:, None])  # [bundles, seats, prompt columns]

        start = sees.shape[-1]
        capacity = -(-(start + width * new_tokens) // _ALIGNMENT) * _ALIGNMENT
        self.sees = nn.functional.pad(sees, (0, capacity - start)).to(device)
        self.columns = torch.arange(start - width, start, device=device)  # of the newest token of each seat
        self.layers: dict[nn.Module, Tensor] = {}  # [2, bundles, heads, capacity, D]
        self.bias: Tensor | None = None

    def fill(self, layer: nn.Module, key: Tensor, value: Tensor) -> None:
        """Take the prompts' part from a packed pass. The rest is zeros, since a masked NaN would still spread."""
        _, heads, _, size = key.shape
        self.layers[layer] = stored = key.new_zeros(2, len(self.prompts), heads, self.sees.shape[-1], size)
        for part, packed in zip(stored, (key, value), strict=True):
            part[:, :, : self.prompts.shape[1]] = gather(packed, self.prompts)

    def advance(self) -> None:
        """Make room for the next token."""
        self.columns += self.width
        self.sees.scatter_(2, self.columns[None, :, None].expand(len(self.sees), -1, -1), True)
        self.bias = None

    def attend(self, layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, scaling: float | None) -> Tensor:
        keys, values = self.layers[layer]
        bundles, heads, _, size = keys.shape
        for stored, new in ((keys, key), (values, value)):
            stored.index_copy_(2, self.columns, new.reshape(bundles, self.width, heads, size).transpose(1, 2))
        # A key head's queries are those of all the seats, times the query heads that share it.
        queries = query.reshape(bundles, self.width, heads, -1, size).transpose(1, 2)
        if self.bias is None:  # once a step, and not in every layer
            sees = self.sees.repeat_interleave(queries.shape[3], 1)[:, None]
            self.bias = torch.where(sees, 0.0, -torch.inf).to(query.dtype)
        output = attend(queries.flatten(2, 3), keys, values, self.bias, scaling)
        return output.unflatten(2, (self.width, -1)).transpose(1, 2).reshape(self.size, 1, -1, size)
