"""What the tests of every family leave out: the choice of path, and models that are less like the others."""

import logging

import pytest
import tiny
import torch
import transformers
from oracle import ADAPTERS, Stock, adapted_policy
from torch.testing import assert_close
from training import make_trainer, rollout_rows

from trl_vlm_halluc import export, load_policy
from trl_vlm_halluc.errors import InputError
from trl_vlm_halluc.models import save_policy
from trl_vlm_halluc.models.families import StockFamily, family_for

ROWS = [(0, "Please describe this image."), (1, "Please"), (0, "Please describe this image."), (2, "A")]
RESPONSES = [[30, 31, 32, 33], [40], [50, 51, 52, 53, 54, 55, 56, 57], [60, 61]]


@pytest.mark.parametrize(
    ("kind", "text", "is_packed"),
    [
        ("llava", {"model_type": "mistral", "sliding_window": None}, True),
        ("llava", {"model_type": "mistral", "sliding_window": 4096}, False),
        ("llava", {"model_type": "gemma2"}, False),
        ("idefics3", {"model_type": "lfm2"}, False),
        ("instructblip", {"model_type": "mistral", "sliding_window": 4096}, False),
        ("qwen2_5_vl", {"sliding_window": 32768, "use_sliding_window": False}, True),  # as its checkpoints have it
        ("qwen2_5_vl", {"sliding_window": 64, "use_sliding_window": True, "max_window_layers": 1}, False),
    ],
)
def test_only_full_attention_is_packed(kind, text, is_packed):
    assert (family_for(transformers.AutoConfig.for_model(kind, text_config=text)) is not StockFamily) == is_packed


@pytest.mark.parametrize("family_dir", tiny.OTHERS, indirect=True)
def test_an_unusual_model_reads_writes_and_learns_as_the_stock_one(family_dir, tmp_path):
    policy = adapted_policy(family_dir, ADAPTERS["lora"])
    save_policy(policy, tmp_path / "run")
    export(tmp_path / "run", tmp_path / "export")
    stock, banned = Stock(tmp_path / "export"), policy.head.banned
    images, texts = [tiny.picture(seed) for seed, _ in ROWS], [text for _, text in ROWS]

    prompts = [policy.prompt(policy.encode(image), text) for image, text in zip(images, texts, strict=True)]
    tokens = torch.tensor([token for response in RESPONSES for token in response])
    log_probs, _ = policy.head.differentiable_log_probs(policy.decoder.read(prompts, RESPONSES), tokens, 0.7)
    logits = torch.cat(list(map(stock.logits, images, texts, RESPONSES, strict=True))).index_fill(1, banned, -torch.inf)
    expected = torch.distributions.Categorical(logits=logits / 0.7).log_prob(tokens)
    assert_close(log_probs, expected, atol=1e-3, rtol=1e-3)
    (log_probs.sum() + expected.sum()).backward()
    name, layer = [(name, layer) for name, layer in policy.backbone.named_modules() if hasattr(layer, "lora_A")][-1]
    merged_grad = stock.model.get_submodule(name).weight.grad * layer.scaling["default"]
    assert_close(
        layer.lora_B["default"].weight.grad, merged_grad @ layer.lora_A["default"].weight.T, atol=1e-3, rtol=1e-3
    )

    eos = [policy.generate(images, texts, 3)[0].token_ids[-1], *policy.family.eos_ids]  # so that rows leave
    policy.backbone.generation_config.eos_token_id = eos
    for image, text, completion in zip(images, texts, policy.generate(images, texts, 10), strict=True):
        assert completion.token_ids == stock.greedy(image, text, 10, eos_token_id=eos, suppress_tokens=banned.tolist())


@pytest.mark.parametrize("family_dir", ["paligemma", "blip2_opt"], indirect=True)
def test_without_a_soft_prompt_the_default_trains_and_one_that_is_asked_for_is_refused(family_dir, tmp_path, caplog):
    caplog.set_level(logging.INFO, "trl_vlm_halluc")
    trainer = make_trainer(family_dir, tmp_path, num_virtual_tokens=20, num_mini_batches=1, max_steps=2)
    trainer.train()
    assert "Training LoRA alone" in caplog.text
    assert [row["val/ratio"] for row in rollout_rows(trainer)] == pytest.approx([1, 1], abs=1e-5)
    assert rollout_rows(trainer)[1]["objective/kl"] != pytest.approx(0, abs=1e-5)
    with pytest.raises(InputError, match=r"'(paligemma|blip-2)' model cannot have a soft prompt"):
        make_trainer(family_dir, tmp_path / "other", num_virtual_tokens=4)


@pytest.mark.parametrize("family_dir", ["gemma3"], indirect=True)
def test_a_photo_is_resized_and_encoded_once_for_all_its_prompts(family_dir, monkeypatch):
    policy, calls = load_policy(family_dir), []
    policy.backbone.model.vision_tower.register_forward_hook(lambda *_: calls.append("encode"))
    images = type(policy.processor.image_processor)
    resize = images.resize
    monkeypatch.setattr(images, "resize", lambda *args, **kwargs: calls.append("resize") or resize(*args, **kwargs))
    for _ in range(2):
        policy.generate([tiny.picture(0)] * 3, ["A", "A dog", "A"], 2)
    assert calls == ["resize", "encode", "resize"]


@pytest.mark.parametrize("family_dir", ["gemma3"], indirect=True)
def test_the_image_token_in_a_prompt_is_refused(family_dir):
    with pytest.raises(InputError, match="Leave <start_of_image> out"):
        load_policy(family_dir).generate([tiny.picture(0)], ["A <start_of_image>"], 2)


@pytest.mark.parametrize("family_dir", ["qwen2_vl", "qwen3_vl_moe"], indirect=True)
def test_qwen_shrinks_a_large_photo_and_a_run_remembers_its_limit(family_dir, tmp_path):
    model = tmp_path / "model"
    stock = Stock(family_dir)
    stock.processor.image_processor.size["longest_edge"] = 16384 * 16**2  # as many tokens as the real checkpoints'
    stock.model.save_pretrained(model)
    stock.processor.save_pretrained(model)

    def tokens(policy):
        inputs = policy.processor(images=tiny.picture(0).resize((1024, 1024)), text="<|image_pad|>")
        return len(inputs["input_ids"][0])

    assert tokens(load_policy(model)) == 35**2  # the largest square within 1,280
    save_policy(adapted_policy(model, ADAPTERS["lora"], max_image_tokens=2025), tmp_path / "run")
    export(tmp_path / "run", tmp_path / "export")
    assert tokens(load_policy(tmp_path / "run")) == tokens(load_policy(tmp_path / "export")) == 2025


def test_a_template_that_can_think_is_told_not_to(tiny_model_dir, tmp_path):
    stock = Stock(tiny_model_dir)
    stock.processor.chat_template += "{% if enable_thinking is not false %}<think>{% endif %}"
    stock.model.save_pretrained(tmp_path)
    stock.processor.save_pretrained(tmp_path)
    policy = load_policy(tmp_path)
    assert policy.text(policy.prompt(policy.encode(tiny.picture(0)), "A").ids).endswith("Assistant:")
