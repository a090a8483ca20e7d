"""What a GPU runs in place of the CPU's path. Its logic is tested on the CPU too."""

import math

import pytest
import tiny
import torch
from oracle import ADAPTERS, adapted_policy
from torch.testing import assert_close
from training import make_trainer, rollout_rows

from trl_vlm_halluc import VLMPPOConfig
from trl_vlm_halluc.models import decoder
from trl_vlm_halluc.models.generation import Sampling
from trl_vlm_halluc.models.head import TokenHead
from trl_vlm_halluc.models.key_values import BundleCache

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
# Five, two and one rows a photo, so that some seats stay empty.
ROWS = [(0, "Please describe this image."), (1, "Is there a car?"), *[(0, "Please")] * 4, (2, ""), (1, "A dog")]


def sample(policy):
    policy.backbone.generation_config.eos_token_id = list(range(20, 40))
    prompts = [policy.prompt(policy.encode(tiny.picture(seed)), text) for seed, text in ROWS]
    uniforms = torch.rand(len(ROWS), 40, generator=torch.Generator().manual_seed(0))
    return policy.complete(prompts, 40, Sampling(1.0, uniforms.to(policy.backbone.device)))


@pytest.mark.parametrize("family_dir", [name for name in tiny.PACKED if "t5" not in name], indirect=True)
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
def test_decoding_in_bundles_gives_the_tokens_of_decoding_by_rows(family_dir, device, monkeypatch):
    policy = adapted_policy(family_dir, ADAPTERS["both"], device="cpu")
    expected = sample(policy)
    monkeypatch.delattr(decoder.RowDecoding, "feed")
    monkeypatch.setattr(decoder, "RowDecoding", decoder.BundleDecoding)
    completions = sample(policy.to(device))

    assert len({len(completion.token_ids) for completion in expected}) > 2
    for ours, theirs in zip(completions, expected, strict=True):
        assert ours.token_ids == theirs.token_ids
        assert ours.log_probs == pytest.approx(theirs.log_probs, abs=1e-3)


@pytest.mark.parametrize(("rows_a_photo", "bundles", "width"), [([4] * 8, 8, 4), ([40] + [1] * 20, 60, 1)])
def test_a_prefix_is_stored_once_unless_empty_seats_would_cost_more(rows_a_photo, bundles, width):
    prefixes = [torch.arange(600) + 600 * photo for photo, rows in enumerate(rows_a_photo) for _ in range(rows)]
    cache = BundleCache(prefixes, [torch.tensor([0])] * len(prefixes), 128, torch.device("cpu"))
    assert (len(cache.prompts), cache.width) == (bundles, width)


@needs_gpu
@pytest.mark.parametrize("settings", [{}, {"activation_checkpointing": True}])
def test_training_on_a_gpu_scores_what_it_sampled(family_dir, tmp_path, settings):
    trainer = make_trainer(family_dir, tmp_path, use_cpu=False, num_virtual_tokens=4, num_mini_batches=1, **settings)
    trainer.train()
    assert trainer.policy.backbone.dtype == torch.bfloat16 and trainer.policy.backbone.device.type == "cuda"
    assert [row["val/ratio"] for row in rollout_rows(trainer)] == pytest.approx([1] * 4, abs=0.05)


@pytest.mark.parametrize("probability", [0.5, 0.976, 0.999])
def test_bf16_keeps_the_gradient_of_a_confident_token(probability):
    torch.manual_seed(0)
    layer = torch.nn.Linear(64, 200, bias=False).bfloat16().requires_grad_(False)
    weight = layer.weight.double()
    along = (scale * weight[7] for scale in torch.linspace(1, 100, 2000))
    hidden = next(h for h in along if (weight @ h).softmax(0)[7] > probability)[None].bfloat16().requires_grad_()
    exact = hidden.detach().double().requires_grad_()
    (exact @ weight.T).log_softmax(-1)[0, 7].backward()

    TokenHead(layer, []).differentiable_log_probs(hidden, torch.tensor([7]), 1.0)[0].sum().backward()
    assert_close(hidden.grad.double(), exact.grad, rtol=0, atol=0.05 * exact.grad.norm().item() / math.sqrt(8))


def test_a_gpu_that_only_emulates_bf16_does_not_get_it(tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr(torch.cuda, "is_available", lambda: not asked)
    monkeypatch.setattr(
        torch.cuda, "is_bf16_supported", lambda including_emulation=True: asked.append(1) or including_emulation
    )
    assert VLMPPOConfig(str(tmp_path)).bf16 is False and asked
