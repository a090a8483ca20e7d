import pytest
import tiny
import torch

from trl_vlm_halluc import load_policy
from trl_vlm_halluc.cli.main import main
from trl_vlm_halluc.errors import InputError
from trl_vlm_halluc.models import batches
from trl_vlm_halluc.models.decoder import CausalDecoder
from trl_vlm_halluc.models.generation import Sampling


class Sizes(list):
    most = 64  # rows that the memory holds


@pytest.fixture
def sizes(monkeypatch):
    """Of each batch that was tried."""
    tried, start = Sizes(), CausalDecoder.start

    def limited(self, prompts, max_new_tokens):
        tried.append(len(prompts))
        if len(prompts) > tried.most:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return start(self, prompts, max_new_tokens)

    monkeypatch.setattr(CausalDecoder, "start", limited)
    return tried


def sample(policy):
    prompts = [policy.prompt(policy.encode(tiny.picture(seed)), "Please") for seed in range(8)]
    uniforms = torch.rand(8, 6, generator=torch.Generator().manual_seed(0))
    return [completion.token_ids for completion in policy.complete(prompts, 6, Sampling(1.0, uniforms))]


def test_a_batch_is_halved_until_it_fits_and_stays_so(tiny_model_dir, sizes):
    policy = load_policy(tiny_model_dir)
    expected = sample(policy)
    sizes.most = 3
    assert sample(policy) == sample(policy) == expected
    assert sizes == [8, 8, 4, *[2] * 8]
    sizes.most = 0
    with pytest.raises(InputError, match="not enough memory for one prompt"):
        sample(policy)


def test_batches_follow_the_free_memory_unless_their_size_is_given(tiny_model_dir, tmp_path, sizes, monkeypatch):
    monkeypatch.setattr(batches, "free_bytes", lambda device: 300_000)
    (tmp_path / "photos").mkdir()
    for seed in range(7):
        tiny.picture(seed).save(tmp_path / f"photos/{seed}.png")
    command = f"caption --model_name_or_path {tiny_model_dir} --images {tmp_path}/photos --prompt Please"
    assert main(f"{command} --output {tmp_path}/a.jsonl --max_new_tokens 4".split()) == 0
    assert sum(sizes) == 7 and 1 < max(sizes) < 6
    sizes.clear()
    assert main(f"{command} --output {tmp_path}/b.jsonl --max_new_tokens 3 --batch_size 6".split()) == 0
    assert sizes == [6, 1]
