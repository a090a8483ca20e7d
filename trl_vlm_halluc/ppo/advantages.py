"""From rewards to advantages. Tensors are [captions, tokens], right-padded, and `mask` marks the real tokens."""

from collections.abc import Callable

import torch
from torch import Tensor

Total = Callable[[Tensor], Tensor]  # adds a tensor up over the processes


def kl_per_token(log_probs: Tensor, reference_log_probs: Tensor, estimator: str) -> Tensor:
    """The k1 or k3 estimator of http://joschu.net/blog/kl-approx.html."""
    log_ratio = reference_log_probs - log_probs
    return -log_ratio if estimator == "k1" else log_ratio.expm1() - log_ratio


def adapt_kl_coef(coef: float, kl: float, target: float, episodes: int, horizon: int) -> float:
    """The proportional controller of Ziegler et al. (2019), section 2.2."""
    if not target:
        return coef
    error = min(max(kl / target - 1, -0.2), 0.2)
    return coef * (1 + error * min(episodes / horizon, 1))


def on_last_token(scores: Tensor, mask: Tensor) -> Tensor:
    """Put each caption's score on its last real token: its end-of-sequence token, or the one at the limit."""
    return torch.zeros_like(mask, dtype=scores.dtype).scatter(1, mask.sum(1, keepdim=True) - 1, scores[:, None])


def minus_group_baseline(scores: Tensor, groups: Tensor) -> Tensor:
    """Each score less the mean of the others in its group. Leaving itself out keeps the gradient unbiased."""
    others = (groups[:, None] == groups).fill_diagonal_(False).to(scores.dtype)
    return scores - others @ scores / others.sum(1).clamp(min=1)


def gae(rewards: Tensor, values: Tensor, mask: Tensor, gamma: float, lam: float) -> tuple[Tensor, Tensor]:
    """Generalised advantage estimates and returns. Nothing follows a caption's last token, even at the limit."""
    rewards, values = rewards.where(mask, 0), values.where(mask, 0)
    advantages = rewards + gamma * torch.nn.functional.pad(values[:, 1:], (0, 1)) - values
    for token in reversed(range(rewards.shape[1] - 1)):
        advantages[:, token] += gamma * lam * advantages[:, token + 1]
    return advantages, advantages + values


def mean_and_scale(values: Tensor, mask: Tensor, total: Total = torch.clone) -> tuple[Tensor, Tensor]:
    """The mean of the real tokens' values, and the factor that gives them unit variance."""
    count = total(mask.sum().to(values.dtype))
    mean = total(values[mask].sum()) / count
    variance = total((values[mask] - mean).square().sum()) / (count - 1).clamp(min=1)
    return mean, torch.rsqrt(variance + 1e-8)


def whiten(values: Tensor, mask: Tensor, total: Total = torch.clone) -> Tensor:
    mean, scale = mean_and_scale(values, mask, total)
    return ((values - mean) * scale).where(mask, 0)
