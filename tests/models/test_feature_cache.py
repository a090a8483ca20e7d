import os

import pytest
import tiny
import torch

from trl_vlm_halluc import load_policy
from trl_vlm_halluc.models import Policy
from trl_vlm_halluc.models.families.base import Family
from trl_vlm_halluc.models.features import FeatureCache


@pytest.fixture
def encodings(monkeypatch):
    calls, encode = [], Family.encode
    monkeypatch.setattr(Family, "encode", lambda self, image: calls.append(image) or encode(self, image))
    return calls


def test_a_picture_is_encoded_once_whatever_its_name_or_the_run(tiny_model_dir, tmp_path, encodings):
    tiny.picture(0).save(tmp_path / "a.png")
    load_policy(tiny_model_dir).generate([tmp_path / "a.png", tiny.picture(0)], ["A", "B"], 2)
    load_policy(tiny_model_dir).encode(tiny.picture(0))
    assert len(encodings) == 1
    tiny.picture(1).save(tmp_path / "a.png")
    load_policy(tiny_model_dir).encode(tmp_path / "a.png")
    assert len(encodings) == 2


def test_other_weights_or_preprocessing_miss(tiny_model_dir, encodings):
    base = load_policy(tiny_model_dir)
    base.encode(tiny.picture(0))
    load_policy(tiny_model_dir, image_splitting=True).encode(tiny.picture(0))
    next(base.backbone.model.connector.parameters())[0, 0] += 1
    Policy(base.backbone, base.processor).encode(tiny.picture(0))
    assert len(encodings) == 3


def test_an_entry_cut_short_is_encoded_again(tiny_model_dir, private_cache):
    policy = load_policy(tiny_model_dir)
    _, expected = policy.encode(tiny.picture(0))
    (entry,) = (private_cache / "features").iterdir()
    entry.write_bytes(entry.read_bytes()[:-10])
    assert torch.equal(policy.encode(tiny.picture(0))[1]["image_embeds"], expected["image_embeds"])


def test_the_cache_is_bounded_and_keeps_what_is_in_use(private_cache):
    cache, folder = FeatureCache("model", max_gb=50e-6), private_cache / "features"
    cache.get("favourite", lambda: {"x": torch.zeros(1000)})
    for index in range(40):
        cache.get(str(index), lambda: {"x": torch.zeros(1000)})
        os.utime(folder / f"model-{index}.safetensors", (index, index))
        cache.get("favourite", lambda: pytest.fail("evicted"))
        assert sum(path.stat().st_size for path in folder.iterdir()) <= 50_000
