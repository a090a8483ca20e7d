"""From hidden states to token probabilities. Sampling and scoring both go through here, so they cannot disagree."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from trl_vlm_halluc.errors import InputError
from trl_vlm_halluc.kernels import linear

CHUNK = 128  # rows of logits alive at a time


class TokenHead:
    """The backbone's frozen output layer, with the `banned` ids taken out of the distribution."""

    def __init__(self, layer: nn.Linear, banned: Sequence[int]) -> None:
        self.layer = layer
        self.banned = torch.tensor([token for token in banned if token < layer.out_features], dtype=torch.long)

    def logits(self, hidden: Tensor, temperature: float = 1.0) -> Tensor:
        self.banned = self.banned.to(hidden.device)
        return linear(hidden / temperature, self.layer.weight).float().index_fill_(1, self.banned, -torch.inf)

    def sample(self, hidden: Tensor, temperature: float, uniform: Tensor) -> tuple[Tensor, Tensor]:
        """Draw a token a row by inverse CDF, which is far cheaper than `multinomial`. Also gives its log-prob."""
        probs = self.logits(hidden, temperature).softmax(-1)
        cumulative = probs.cumsum(-1)
        # With a target in (0, total], the first sum that reaches it belongs to a token of positive probability.
        tokens = torch.searchsorted(cumulative, (1 - uniform[:, None]) * cumulative[:, -1:])
        return tokens[:, 0], probs.gather(1, tokens)[:, 0].log()

    @torch.no_grad()
    def log_probs(self, hidden: Tensor, tokens: Tensor, temperature: float) -> Tensor:
        chunks = zip(hidden.split(CHUNK), tokens.split(CHUNK), strict=True)
        return torch.cat([self.logits(h, temperature).log_softmax(-1).gather(1, t[:, None])[:, 0] for h, t in chunks])

    def differentiable_log_probs(self, hidden: Tensor, tokens: Tensor, temperature: float) -> tuple[Tensor, Tensor]:
        """Log-probs with their gradient, and entropies, without keeping any logits for the backward pass.

        The layer is frozen, so d log p(y) / dh = (W[y] - E_p[W]) / temperature can be had at once. The entropy
        follows from the same vector: H = h . d log p(y) / dh - log p(y).
        """
        weight = self.layer.weight
        values, slopes = [], []
        with torch.no_grad():
            for h, t in zip(hidden.split(CHUNK), tokens.split(CHUNK), strict=True):
                log_probs = self.logits(h, temperature).log_softmax(-1)
                values.append(log_probs.gather(1, t[:, None])[:, 0])
                # In fp32, and before the product: for a confident token, bf16 would round this difference away.
                excess = log_probs.exp_().scatter_(1, t[:, None], values[-1].expm1()[:, None])  # p - one-hot
                slopes.append(linear(excess.to(weight.dtype), weight.t()) / -temperature)
        value = torch.cat(values)
        tangent = (hidden.float() * torch.cat(slopes).float()).sum(-1)
        return value + (tangent - tangent.detach()), tangent.detach() - value


class MeasuredHead(TokenHead):
    """For any model. Some add a bias, or scale, cap or mask their logits, each under names of its own in its config.

    So that is measured: a forward pass gets `probe()` in place of the layer's output, and `measure` gets its logits.
    """

    PROBE = (2**-10, 8.0, 2.0**40)  # below any cap, near one, and above any

    def __init__(self, layer: nn.Linear, banned: Sequence[int]) -> None:
        super().__init__(layer, banned)
        self.scale, self.cap, self.is_measured = 1.0, math.inf, False

    def probe(self) -> Tensor:
        values = torch.zeros(1, 1, self.layer.out_features, device=self.layer.weight.device)
        if not self.is_measured:
            values[..., :3] = torch.tensor(self.PROBE)
        return values

    def measure(self, logits: Tensor) -> None:
        if self.is_measured:
            return
        low, middle, high = logits[0, 0, :3].tolist()
        self.scale, self.cap = low / self.PROBE[0], high if high < 2**20 else math.inf
        if not math.isclose(self._shaped(torch.tensor(self.PROBE[1])).item(), middle, rel_tol=1e-3):
            raise InputError("This model is not supported: it does more to its logits than to scale and cap them.")
        self.banned = torch.cat([self.banned.cpu(), (logits[0, 0] < -(2**20)).nonzero()[:, 0].cpu()])
        self.is_measured = True

    def _shaped(self, logits: Tensor) -> Tensor:
        return logits * self.scale if self.cap == math.inf else (logits * (self.scale / self.cap)).tanh() * self.cap

    def logits(self, hidden: Tensor, temperature: float = 1.0) -> Tensor:
        logits = self._shaped(linear(hidden.to(self.layer.weight.dtype), self.layer.weight, self.layer.bias).float())
        # A copy, since the first pass may have run in inference mode, whose tensors autograd refuses.
        return (logits / temperature).index_fill_(1, self.banned.to(hidden.device, copy=True), -torch.inf)

    def differentiable_log_probs(self, hidden: Tensor, tokens: Tensor, temperature: float) -> tuple[Tensor, Tensor]:
        """Each chunk's backward pass runs at once, so here too no logits are kept."""
        values, slopes, entropies = [], [], []
        with torch.enable_grad():
            for h, t in zip(hidden.detach().split(CHUNK), tokens.split(CHUNK), strict=True):
                log_probs = self.logits(h.requires_grad_(), temperature).log_softmax(-1)
                values.append(log_probs.gather(1, t[:, None])[:, 0])
                slopes += torch.autograd.grad(values[-1].sum(), h)
                entropies.append(torch.special.entr(log_probs.detach().exp()).sum(-1))
        tangent = (hidden.float() * torch.cat(slopes).float()).sum(-1)
        return torch.cat(values).detach() + (tangent - tangent.detach()), torch.cat(entropies)
