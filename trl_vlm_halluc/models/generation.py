"""The one decoding loop, for training and for captioning. A checkpoint's generation settings play no part in it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np
import torch
from torch import Tensor

from trl_vlm_halluc.models.head import TokenHead
from trl_vlm_halluc.models.packing import Prompt


class Decoding(Protocol):
    """A batch part-way through generation."""

    hidden: Tensor  # [B, H], which predicts each row's next token

    def feed(self, tokens: Tensor) -> None:
        """Append one token to each row."""

    def keep(self, rows: Tensor) -> None:
        """Reduce the batch to these rows, in this order."""


class Decoder(Protocol):
    """Turns prompts and tokens into the hidden states that predict the next token. A family chooses its own."""

    @property
    def shares_prefixes(self) -> bool:
        """Whether decoding stores a photo's keys and values once for all its rows."""

    def read(self, prompts: Sequence[Prompt], responses: Sequence[Sequence[int]]) -> Tensor:
        """The state before each response token, row after row: [total response tokens, H]."""

    def start(self, prompts: Sequence[Prompt], max_new_tokens: int) -> Decoding: ...


@dataclass(frozen=True)
class Sampling:
    """Each row brings its own random numbers, so its caption does not depend on what it is batched with."""

    temperature: float
    uniforms: Tensor  # [B, max_new_tokens], in [0, 1)

    @classmethod
    def seeded(cls, temperature: float, seeds: Iterable[int | Sequence[int]], max_new_tokens: int) -> Self:
        draws = [np.random.default_rng(seed).random(max_new_tokens, np.float32) for seed in seeds]
        return cls(temperature, torch.from_numpy(np.stack(draws)))

    def __getitem__(self, rows: slice) -> Self:
        return replace(self, uniforms=self.uniforms[rows])


@dataclass(frozen=True)
class Completion:
    text: str
    token_ids: list[int]  # with the end-of-sequence token, if one came
    truncated: bool  # stopped by the token limit
    log_probs: list[float] | None = None  # of `token_ids`, when they were sampled


def decode(
    decoding: Decoding,
    head: TokenHead,
    eos_ids: Sequence[int],
    max_new_tokens: int,
    sampling: Sampling | None,
    on_step: Callable[[int], None] | None = None,
) -> list[tuple[list[int], list[float]]]:
    """Each row's tokens up to its first end-of-sequence token, with their log-probs. Greedy without `sampling`."""
    device, size = decoding.hidden.device, len(decoding.hidden)
    eos = torch.tensor(eos_ids, device=device)
    sampling = sampling and replace(sampling, uniforms=sampling.uniforms.to(device))
    tokens = torch.zeros(size, max_new_tokens, dtype=torch.long, device=device)
    log_probs = torch.zeros(size, max_new_tokens, device=device)
    lengths = torch.zeros(size, dtype=torch.long, device=device)
    rows = torch.arange(size, device=device)  # the rows still in the batch
    running = torch.ones(size, dtype=torch.bool, device=device)
    # Looking for finished rows makes an accelerator wait for the host, so it is done now and then.
    check_every = 1 if device.type == "cpu" else 16

    for step in range(max_new_tokens):
        if on_step:
            on_step(step)
        if sampling is None:
            chosen = head.logits(decoding.hidden).argmax(-1)
        else:
            chosen, chosen_log_probs = head.sample(decoding.hidden, sampling.temperature, sampling.uniforms[rows, step])
            log_probs[rows, step] = chosen_log_probs
        tokens[rows, step] = chosen
        lengths[rows] += running
        running &= (chosen[:, None] != eos).all(1)
        if step + 1 == max_new_tokens:
            break
        if step % check_every == 0 and not running.all():
            kept = _fill_gaps(running)
            if not len(kept):
                break
            decoding.keep(kept)
            rows, running, chosen = rows[kept], running[kept], chosen[kept]
        decoding.feed(chosen)

    results = zip(tokens.tolist(), log_probs.tolist(), lengths.tolist(), strict=True)
    return [(ids[:length], values[:length]) for ids, values, length in results]


def _fill_gaps(running: Tensor) -> Tensor:
    """The running rows, in the order that moves the fewest: the last ones take the places of the finished."""
    count = int(running.sum())
    kept = torch.arange(count, device=running.device)
    kept[~running[:count]] = running[count:].nonzero().squeeze(1) + count
    return kept
