"""The real Hub client against a server on loopback."""

import json

import huggingface_hub
import pytest
import tiny
from hub_server import TOKEN, serve_hub
from training import make_trainer

from trl_vlm_halluc import load_policy
from trl_vlm_halluc.models import training_images
from trl_vlm_halluc.publishing import public_name


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with serve_hub(monkeypatch, tmp_path) as server:
        yield server


def test_hub_push_uploads_nothing_private_and_loads_by_id(hub, tiny_model_dir, tmp_path):
    dataset = tiny.dataset(2).remove_columns("image_id").add_column("image_id", ["family/wedding.jpg", "passport.png"])
    settings = {"hub_model_id": "team/adapter", "hub_token": TOKEN, "push_to_hub": True, "save_steps": 2}
    trainer = make_trainer(tiny_model_dir, tmp_path / "run", dataset=dataset, num_virtual_tokens=2, **settings)
    tiny.picture(0).save(tmp_path / "run/photo.png")
    trainer.train()

    names = "README.md critic.safetensors policy.safetensors policy_config.json recipe.json training_images.json"
    assert sorted(hub.files) == names.split()
    for secret in (str(tmp_path.parent), TOKEN, "wedding", "passport"):
        assert not [name for name, content in hub.files.items() if secret.encode() in content]
    assert not [path for path in (tmp_path / "run").rglob("*.*") if TOKEN.encode() in path.read_bytes()]
    assert load_policy("team/adapter", base_model=tiny_model_dir).fingerprint == trainer.policy.fingerprint
    assert [photo["digest"] for photo in training_images("team/adapter")] == [
        photo["digest"] for photo in trainer.photos.records
    ]

    trainer.push_to_hub(base_model="team/base")
    card = huggingface_hub.ModelCard(hub.files["README.md"].decode())
    assert card.data.base_model == json.loads(hub.files["policy_config.json"])["base_model"] == "team/base"
    assert all(text in card.text for text in ('load_policy("team/adapter")', "| chair_s |", '"kl_coef"'))


def test_hub_name_of_a_cached_snapshot():
    assert public_name("/data/hub/models--team--base/snapshots/0123") == "team/base"
