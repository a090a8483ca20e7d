import json
from pathlib import Path

import pytest
import tiny
import transformers
from oracle import ADAPTERS, Stock, adapted_policy

from trl_vlm_halluc import export, load_policy
from trl_vlm_halluc.cli.main import main
from trl_vlm_halluc.errors import InputError
from trl_vlm_halluc.models import save_policy

ADAPTER_FOLDERS = Path(__file__).parents[2] / "examples/adapters"


@pytest.fixture
def run(tiny_model_dir, tmp_path):
    save_policy(adapted_policy(tiny_model_dir, ADAPTERS["both"]), tmp_path / "run")
    return tmp_path / "run"


@pytest.mark.parametrize(("kind", "splitting"), [("soft_prompt", False), ("lora", False), ("both", True)])
def test_a_run_and_its_export_write_the_same_tokens(family_dir, tmp_path, kind, splitting):
    policy = adapted_policy(family_dir, ADAPTERS[kind], image_splitting=splitting)
    save_policy(policy, tmp_path / "run")
    assert load_policy(tmp_path / "run").fingerprint == policy.fingerprint
    assert main(["export", str(tmp_path / "run"), "--output_dir", str(tmp_path / "export")]) == 0

    stock, exported = Stock(tmp_path / "export"), load_policy(tmp_path / "export")
    for seed, text in enumerate(["Please describe this image.", " A dog?", ""]):
        arguments = [tiny.picture(seed)], [text], 20
        expected = policy.generate(*arguments)[0].token_ids
        assert stock.greedy(tiny.picture(seed), text, 20) == expected
        assert exported.generate(*arguments)[0].token_ids == expected


def test_export_overwrites_nothing(run):
    with pytest.raises(InputError, match="holds a run"):
        export(run, run)


def test_peft_finds_no_file_to_load_at_the_wrong_position(run):
    assert not list(run.glob("adapter_*"))


def test_a_newer_format_is_refused(run):
    path = run / "policy_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 99}))
    with pytest.raises(InputError, match="format version 99"):
        load_policy(run)


@pytest.mark.parametrize("name", ["policy.safetensors", "policy_config.json"])
def test_a_damaged_file_is_named(run, name):
    (run / name).write_bytes((run / name).read_bytes()[:50])
    with pytest.raises(InputError, match=f"{name} is damaged"):
        load_policy(run)


def test_another_family_is_refused_by_name(tmp_path):
    transformers.GPT2Config().save_pretrained(tmp_path)
    with pytest.raises(InputError, match="'gpt2' are not supported"):
        load_policy(tmp_path)


@pytest.mark.parametrize("folder", sorted(ADAPTER_FOLDERS.iterdir()), ids=lambda path: path.name)
def test_a_shipped_adapter_is_small_and_captions_a_real_photo(folder):
    from skimage import data

    assert sum(path.stat().st_size for path in folder.iterdir()) < 5e6
    policy = load_policy(folder, device="cpu")
    assert "cat" in policy.generate([data.chelsea()], ["Please describe this image in detail."], 16)[0].text
    assert len(policy.trained_on) >= 256
