import json
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from torch.testing import assert_close

from trl_vlm_halluc.ppo import advantages as estimate
from trl_vlm_halluc.ppo.loss import policy_loss, value_loss


@pytest.fixture
def trl():
    recorded = json.loads(Path(__file__).with_name("trl_1_12.json").read_text())
    return SimpleNamespace(**{name: torch.tensor(value) for name, value in recorded.items()})


def test_gae_equals_trl_1_12(trl):
    advantages, returns = estimate.gae(trl.rewards, trl.values, trl.mask, trl.gamma, trl.lam)
    assert_close(returns, trl.returns)
    assert_close(estimate.whiten(advantages, trl.mask), trl.advantages)


def test_losses_equal_trl_1_12(trl):
    loss, clipped = policy_loss(trl.new_logprobs, trl.logprobs, trl.advantages, trl.cliprange)
    assert_close(loss[trl.mask].mean(), trl.pg_loss)
    assert clipped.any()
    loss, clipped = value_loss(trl.vpred, trl.values, trl.returns, trl.cliprange_value)
    assert_close(loss[trl.mask].mean(), trl.vf_loss)
    assert_close(clipped[trl.mask].float().mean(), trl.vf_clipfrac)


@pytest.mark.parametrize("estimator", ["k1", "k3"])
def test_kl_equals_trl_1_12(trl, estimator):
    assert_close(estimate.kl_per_token(trl.logprobs, trl.ref_logprobs, estimator), getattr(trl, estimator))


@pytest.mark.parametrize("padding", [0, 3])
def test_advantages_with_eos_first_in_the_middle_and_last_or_never(padding):
    mask = torch.arange(3 + padding) < torch.tensor([1, 2, 3])[:, None]
    values = torch.full(mask.shape, 0.5).masked_fill(~mask, torch.nan)
    advantages, _ = estimate.gae(estimate.on_last_token(torch.full((3,), 2.0), mask), values, mask, 0.5, 0.5)
    # The last token's delta is 2 - 0.5. An earlier one's is 0.5 * 0.5 - 0.5, plus a quarter of the next advantage.
    expected = torch.tensor([[1.5, 0, 0], [0.125, 1.5, 0], [-0.21875, 0.125, 1.5]])
    assert_close(advantages, torch.nn.functional.pad(expected, (0, padding)))


def test_group_baseline_leaves_itself_out_and_a_lone_caption_alone():
    centred = estimate.minus_group_baseline(torch.tensor([1.0, 2, 6, 5]), torch.tensor([0, 0, 0, 1]))
    assert centred.tolist() == [-3, -1.5, 4.5, 5]


@pytest.mark.parametrize(
    ("kl", "target", "expected"), [(1.0, 0.05, 0.102), (0.0, 0.05, 0.098), (0.055, 0.05, 0.101), (1.0, 0, 0.1)]
)
def test_kl_coefficient_moves_towards_its_target(kl, target, expected):
    assert estimate.adapt_kl_coef(0.1, kl, target, episodes=100, horizon=1000) == pytest.approx(expected)
