import pytest
import tiny
import torch
from oracle import ADAPTERS, Stock, adapted_policy
from peft import LoraConfig, PromptTuningConfig
from torch.testing import assert_close

from trl_vlm_halluc import export, load_policy
from trl_vlm_halluc.errors import InputError
from trl_vlm_halluc.models import save_policy
from trl_vlm_halluc.models.generation import Sampling

# Uneven prompts on differently shaped photos. A photo comes back later in the batch, and one row is repeated.
ROWS = [(0, "Please describe this image."), (0, "Please"), (1, "Is there a car in the image?"), (2, ""), (0, "Please")]
RESPONSES = [[30, 31, 32, 33], [40], [50, 51, 52, 53, 54, 55], [60, 61], [70, 71, 72]]


def prompts(policy):
    return [policy.prompt(policy.encode(tiny.picture(seed)), text) for seed, text in ROWS]


def flat(rows):
    return torch.tensor([value for row in rows for value in row])


def sample(policy, length=12, temperature=0.7):
    uniforms = torch.rand(len(ROWS), length, generator=torch.Generator().manual_seed(0))
    return policy.complete(prompts(policy), length, Sampling(temperature, uniforms))


def scored(policy, responses, temperature=0.7):
    hidden = policy.decoder.read(prompts(policy), responses)
    return policy.head.differentiable_log_probs(hidden, flat(responses), temperature)


@pytest.mark.parametrize("splitting", [False, True])
def test_logits_equal_the_stock_models_batch_after_batch(family_dir, splitting):
    policy, stock = load_policy(family_dir, splitting), Stock(family_dir, do_image_splitting=splitting)
    expected = [stock.logits(tiny.picture(seed), text, ids) for (seed, text), ids in zip(ROWS, RESPONSES, strict=True)]
    for rows in (slice(None), slice(2, 4), slice(1)):
        hidden = policy.decoder.read(prompts(policy)[rows], RESPONSES[rows])
        assert_close(policy.family.output_layer(hidden), torch.cat(expected[rows]), atol=1e-4, rtol=1e-4)


def test_greedy_tokens_equal_stock_generate_while_rows_leave_the_batch(family_dir):
    policy, stock = load_policy(family_dir), Stock(family_dir, do_image_splitting=False)
    images, texts = [tiny.picture(seed) for seed, _ in ROWS], [text for _, text in ROWS]
    first = policy.generate(images, texts, 12)
    # Several end tokens, one of which is also the pad token.
    eos = [first[0].token_ids[0], first[2].token_ids[:5][-1], *policy.family.eos_ids]
    policy.backbone.generation_config.update(eos_token_id=eos, pad_token_id=eos[0])
    completions = policy.generate(images, texts, 12)

    assert policy.generate([images[0]] * 5, texts, 12, batch_size=2) == policy.generate([images[0]] * 5, texts, 12)
    assert len({len(completion.token_ids) for completion in completions}) > 1
    for image, text, completion in zip(images, texts, completions, strict=True):
        expected = stock.greedy(image, text, 12, eos_token_id=eos, suppress_tokens=policy.head.banned.tolist())
        assert completion.token_ids == expected
        assert completion.truncated == (expected[-1] not in eos)


@pytest.mark.parametrize(
    "adapters", [*ADAPTERS.values(), *(PromptTuningConfig(num_virtual_tokens=count) for count in (1, 50))]
)
def test_training_log_probs_equal_those_of_decoding(family_dir, adapters):
    policy = adapted_policy(family_dir, adapters).train()
    policy.backbone.generation_config.update(
        do_sample=True, top_k=2, top_p=0.5, repetition_penalty=2.0, min_new_tokens=9, eos_token_id=list(range(20, 60))
    )
    completions = sample(policy)
    log_probs, _ = scored(policy, [completion.token_ids for completion in completions])
    assert_close(log_probs, flat(completion.log_probs for completion in completions), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("checkpointing", [False, True])
def test_gradients_and_entropy_equal_those_of_the_stock_pass(family_dir, tmp_path, checkpointing):
    policy = adapted_policy(family_dir, ADAPTERS["both"]).train()
    if checkpointing:
        policy.family.text_model.activation_checkpointing_enable()
    log_probs, entropy = scored(policy, RESPONSES)
    weights = torch.randn(len(log_probs))
    (weights * log_probs).sum().backward()

    save_policy(policy, tmp_path / "run")
    export(tmp_path / "run", tmp_path / "export")
    stock = Stock(tmp_path / "export")
    logits = [stock.logits(tiny.picture(seed), text, ids) for (seed, text), ids in zip(ROWS, RESPONSES, strict=True)]
    first_soft_id = policy.soft_prompt.first_id
    logits = torch.cat(logits)[:, :first_soft_id].index_fill(1, torch.tensor(policy.family.placeholder_ids), -torch.inf)
    distribution = torch.distributions.Categorical(logits=logits / 0.7)
    expected = distribution.log_prob(flat(RESPONSES))
    (weights * expected).sum().backward()

    close = {"atol": 1e-3, "rtol": 1e-3}
    assert_close(log_probs, expected, **close)
    assert_close(entropy, distribution.entropy(), **close)
    embedding_grad = stock.model.get_input_embeddings().weight.grad
    assert_close(policy.soft_prompt.weight.grad, embedding_grad[first_soft_id : first_soft_id + 8], **close)
    layers = {name: layer for name, layer in policy.backbone.named_modules() if hasattr(layer, "lora_A")}
    assert layers
    for name, layer in layers.items():  # the merged weight is W + scaling * B @ A
        merged_grad = stock.model.get_submodule(name).weight.grad * layer.scaling["default"]
        assert_close(layer.lora_B["default"].weight.grad, merged_grad @ layer.lora_A["default"].weight.T, **close)


@pytest.mark.parametrize("kind", ADAPTERS)
def test_the_adapter_acts_in_decoding_and_not_on_the_reference(family_dir, kind):
    base, policy = load_policy(family_dir), adapted_policy(family_dir, ADAPTERS[kind])
    assert sample(policy, 1)[0].log_probs != pytest.approx(sample(base, 1)[0].log_probs, abs=1e-3)
    assert policy.fingerprint != base.fingerprint
    with policy.lora_disabled():
        assert_close(policy.decoder.read(prompts(base), RESPONSES), base.decoder.read(prompts(base), RESPONSES))
    assert {p for p in policy.parameters() if p.requires_grad} == set(policy.adapter_parameters().values())


def test_placeholders_are_never_sampled_even_when_the_model_prefers_them(family_dir):
    policy = adapted_policy(family_dir, ADAPTERS["both"])
    placeholders = policy.family.placeholder_ids
    policy.family.output_layer.weight[placeholders] *= 100
    completions = sample(policy, 30, temperature=2.0)
    tokens = flat(completion.token_ids for completion in completions)
    assert not set(placeholders) & set(tokens.tolist())
    assert tokens.max() < policy.soft_prompt.first_id
    log_probs, _ = scored(policy, [completion.token_ids for completion in completions], 2.0)
    assert_close(log_probs, flat(completion.log_probs for completion in completions), atol=1e-4, rtol=1e-4)


def test_sampling_follows_the_distribution_and_its_edges_are_safe(tiny_model_dir):
    head = load_policy(tiny_model_dir).head
    head.banned = torch.tensor([0, 1, head.layer.out_features - 1])
    hidden = torch.randn(1, head.layer.in_features)
    uniforms = torch.linspace(0, 1 - 2**-24, 5000)
    tokens, log_probs = head.sample(hidden.expand(5000, -1), 1.0, uniforms)
    probs = head.logits(hidden).softmax(-1)[0]
    assert_close(tokens.bincount(minlength=len(probs)) / 5000, probs, atol=1e-3, rtol=0)
    assert log_probs.isfinite().all()


def test_lora_stays_off_the_vision_tower(family_dir):
    names = adapted_policy(family_dir, LoraConfig(target_modules="all-linear")).adapter_parameters()
    assert names and all(("text_model" in name or "language_model" in name) and "lm_head" not in name for name in names)
    with pytest.raises(InputError, match="No linear layer of the language model"):
        adapted_policy(family_dir, LoraConfig(target_modules=["fc1"]))


def test_the_real_model_captions_as_stock_generate_does():
    from skimage import data

    from trl_vlm_halluc.vision import open_image

    name, image = "HuggingFaceTB/SmolVLM-256M-Instruct", open_image(data.chelsea())
    (completion,) = load_policy(name, device="cpu").generate([image], ["What animal is this? Describe it."], 16)
    assert "cat" in completion.text.lower()
    assert completion.token_ids == Stock(name, do_image_splitting=False).greedy(
        image, "What animal is this? Describe it.", 16
    )
