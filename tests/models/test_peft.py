import json

import pytest
import tiny
import torch
from oracle import ADAPTERS, Stock, adapted_policy
from peft import IA3Config, LoraConfig, PeftModel, get_peft_model
from torch.testing import assert_close
from training import make_trainer

from trl_vlm_halluc import export, load_policy, read_recipe
from trl_vlm_halluc.cli.main import main
from trl_vlm_halluc.errors import InputError
from trl_vlm_halluc.models import save_policy, training_images

TEXT, RESPONSE = "Please describe this image.", [30, 31, 32]
THEIRS = {
    "language_model": LoraConfig(
        target_modules=r".*text_model.*\.[qv]_proj", use_rslora=True, rank_pattern={"v_proj": 2}
    ),
    "vision_too": LoraConfig(target_modules="all-linear", task_type="CAUSAL_LM", lora_dropout=0.1, use_dora=True),
    "whole_modules": LoraConfig(target_modules=["down_proj"], modules_to_save=["connector"]),
}


def write_with_peft(model_dir, config, folder):
    torch.manual_seed(0)
    model = get_peft_model(Stock(model_dir).model, config)
    for parameter in model.parameters():
        parameter.data += 0.1 * parameter.requires_grad * torch.randn_like(parameter)
    model.save_pretrained(folder)
    return folder


def assert_peft_agrees(policy, model_dir, adapter):
    stock, image = Stock(model_dir, do_image_splitting=False), tiny.picture(0)
    base = stock.logits(image, TEXT, RESPONSE)
    stock.model = PeftModel.from_pretrained(stock.model, adapter, strict_adapter_check="error")
    ours = policy.family.output_layer(policy.decoder.read([policy.prompt(policy.encode(image), TEXT)], [RESPONSE]))
    assert_close(ours, stock.logits(image, TEXT, RESPONSE), atol=1e-4, rtol=1e-4)
    assert not torch.allclose(ours, base, atol=1e-3)
    expected = stock.greedy(image, TEXT, 8, suppress_tokens=policy.head.banned.tolist())
    assert policy.generate([image], [TEXT], 8)[0].token_ids == expected


@pytest.mark.parametrize("family_dir", ["smolvlm", "instructblip_t5", "lfm2_vl", "qwen3_vl_moe"], indirect=True)
def test_peft_loads_what_the_lora_recipe_trains(family_dir, tmp_path):
    trainer = make_trainer(family_dir, tmp_path / "run", max_steps=2, learning_rate=0.02, **read_recipe("lora"))
    trainer.train()
    assert main(["export", str(tmp_path / "run"), "--format", "peft", "--output_dir", str(tmp_path / "peft")]) == 0
    assert_peft_agrees(load_policy(tmp_path / "run"), family_dir, tmp_path / "peft")
    assert load_policy(tmp_path / "peft").fingerprint == trainer.policy.fingerprint
    assert training_images(tmp_path / "peft") == training_images(tmp_path / "run")


@pytest.mark.parametrize("kind", THEIRS)
def test_pefts_adapter_is_read_trained_on_and_written_again(tiny_model_dir, tmp_path, kind):
    theirs = write_with_peft(tiny_model_dir, THEIRS[kind], tmp_path / "theirs")
    policy = load_policy(theirs)
    assert_peft_agrees(policy, tiny_model_dir, theirs)

    trainer = make_trainer(theirs, tmp_path / "run", max_steps=2)
    assert trainer.policy.fingerprint == policy.fingerprint
    trainer.train()
    assert load_policy(tmp_path / "run").fingerprint == trainer.policy.fingerprint != policy.fingerprint
    export(tmp_path / "run", tmp_path / "peft", format="peft")
    assert_peft_agrees(trainer.policy, tiny_model_dir, tmp_path / "peft")


def test_a_soft_prompt_is_refused_with_the_way_out(tiny_model_dir, tmp_path):
    save_policy(adapted_policy(tiny_model_dir, ADAPTERS["both"]), tmp_path / "run")
    with pytest.raises(InputError, match=r"soft prompt.*--config lora"):
        export(tmp_path / "run", tmp_path / "peft", format="peft")
    assert not (tmp_path / "peft").exists()


def test_an_export_leaves_no_file_of_the_other_format(tiny_model_dir, tmp_path):
    theirs = write_with_peft(tiny_model_dir, THEIRS["language_model"], tmp_path / "theirs")
    export(theirs, tmp_path / "out", format="peft")
    export(theirs, tmp_path / "out", overwrite=True)
    assert not list((tmp_path / "out").glob("adapter_*"))
    arguments = [tiny.picture(0)], [TEXT], 8
    assert load_policy(tmp_path / "out").generate(*arguments) == load_policy(theirs).generate(*arguments)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"r": 3}, "does not fit"),
        ({"target_modules": ["q_proj", "k_proj"]}, "does not fit"),
        ({"base_model_name_or_path": None}, "names no base model"),
        ({"base_model_name_or_path": "/moved/away"}, "/moved/away"),
        (IA3Config().to_dict(), "type IA3"),
        (None, "is damaged"),
    ],
)
def test_an_adapter_that_cannot_be_used_is_refused(tiny_model_dir, tmp_path, change, message):
    write_with_peft(tiny_model_dir, THEIRS["language_model"], tmp_path)
    config, weights = tmp_path / "adapter_config.json", tmp_path / "adapter_model.safetensors"
    if change:
        config.write_text(json.dumps(json.loads(config.read_text()) | change))
    else:
        weights.write_bytes(weights.read_bytes()[:50])
    with pytest.raises(InputError, match=message):
        load_policy(tmp_path)
