import json
from statistics import fmean

import pytest
import tiny
import torch
from oracle import ADAPTERS
from training import make_trainer, planted_reward, rollout_rows, trained_tensors
from transformers import AutoModelForImageTextToText, TrainerCallback

from trl_vlm_halluc import VLMPPOConfig, load_policy
from trl_vlm_halluc.errors import InputError
from trl_vlm_halluc.models import Completion, training_images
from trl_vlm_halluc.rewards import Credit
from trl_vlm_halluc.rollouts.scoring import credit_per_token

TRL_METRICS = """eps lr episode objective/kl objective/entropy objective/non_score_reward objective/rlhf_reward
objective/scores policy/approxkl_avg policy/clipfrac_avg policy/entropy_avg loss/policy_avg loss/value_avg
val/clipfrac_avg val/ratio val/ratio_var val/num_eos_tokens"""


@pytest.mark.parametrize("kind", ["soft_prompt", "lora"])
def test_a_planted_reward_is_learnt(family_dir, tmp_path, kind):
    trainer = make_trainer(
        family_dir,
        tmp_path,
        trainer_kwargs={"peft_config": ADAPTERS[kind]},
        max_steps=120,
        per_device_train_batch_size=32,
        num_generations=8,
        response_length=3,
        learning_rate=2e-2,
        kl_coef=0.0,
        temperature=0.5,
        instructions=["Please"],
        save_strategy="no",
    )
    frozen = {name: p.clone() for name, p in trainer.model.named_parameters() if not p.requires_grad}
    trainer.train()
    scores = [row["objective/scores"] for row in rollout_rows(trainer)]
    assert fmean(scores[-5:]) > fmean(scores[:3]) + 0.15
    assert trainer.model.critic.weight.abs().sum() > 0
    assert all(torch.equal(trainer.model.get_parameter(name), before) for name, before in frozen.items())


def test_each_family_trains_and_evaluates_with_the_default_adapter(family_dir, tmp_path):
    trainer = make_trainer(family_dir, tmp_path, None, max_steps=2)
    before = trained_tensors(trainer)
    trainer.train()
    assert all(not torch.equal(after, before[name]) for name, after in trained_tensors(trainer).items())
    assert trainer.evaluate(tiny.dataset(3))["eval_completions/mean_length"] > 0
    assert load_policy(tmp_path).fingerprint == trainer.policy.fingerprint


def test_every_rollout_logs_one_row_and_the_run_loads(tiny_model_dir, tmp_path):
    trainer = make_trainer(tiny_model_dir, tmp_path, None, max_steps=9, num_ppo_epochs=2, save_steps=3)
    trainer.train()
    rows = rollout_rows(trainer)
    assert [(row["step"], row["episode"]) for row in rows] == [(4, 8), (8, 16), (9, 24)]
    ours = {"completions/mean_length", "completions/repetition", "chair_s", "chair_i", "recall"}
    assert all({*TRL_METRICS.split(), *ours} <= set(row) for row in rows)
    assert sorted(path.name for path in tmp_path.glob("checkpoint-*")) == [f"checkpoint-{step}" for step in (4, 8, 9)]
    assert json.loads((tmp_path / "train_results.json").read_text())["episodes"] == 24
    assert json.loads((tmp_path / "trainer_state.json").read_text())["global_step"] == 9
    assert "caption" in json.loads((tmp_path / "sample_captions.jsonl").read_text().splitlines()[0])
    assert load_policy(tmp_path).fingerprint == trainer.policy.fingerprint
    assert sorted(photo["image_id"] for photo in training_images(tmp_path)) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("photos", "settings", "episodes"),
    [(4, {"total_episodes": 40}, 64), (100, {"num_train_epochs": 2}, 800), (100, {}, 1600), (9000, {}, 8192)],
)
def test_the_length_of_a_run_rounds_up_to_whole_rollouts(photos, settings, episodes):
    args = VLMPPOConfig(
        "run",
        num_generations=4,
        per_device_train_batch_size=8,
        gradient_accumulation_steps=1,
        num_mini_batches=4,
        **settings,
    )
    assert args.total_steps(photos) // args.steps_per_rollout * args.batch_size == episodes


@pytest.mark.parametrize("checkpointing", [False, True])
def test_the_first_minibatch_has_ratio_one_whatever_the_generation_config(family_dir, tmp_path, checkpointing):
    model = AutoModelForImageTextToText.from_pretrained(family_dir)
    model.generation_config.update(do_sample=True, top_k=3, top_p=0.3, repetition_penalty=3.0, min_new_tokens=8)
    trainer = make_trainer(
        model,
        tmp_path,
        trainer_kwargs={"peft_config": ADAPTERS["both"]},
        num_mini_batches=1,
        temperature=0.7,
        activation_checkpointing=checkpointing,
    )
    trainer.train()
    assert trainer.policy.family.text_model.is_activation_checkpointing == checkpointing
    assert [row["val/ratio"] for row in rollout_rows(trainer)] == pytest.approx([1] * 4, abs=1e-5)
    assert all(row["policy/approxkl_avg"] < 1e-9 for row in rollout_rows(trainer))


def test_gradients_do_not_depend_on_the_accumulation_count(tiny_model_dir, tmp_path):
    gradients = []

    class Record(TrainerCallback):
        def on_pre_optimizer_step(self, args, state, control, model, **kwargs):
            gradients.append({name: p.grad.clone() for name, p in model.named_parameters() if p.requires_grad})

    for size, count in ((8, 1), (4, 2), (1, 8)):
        trainer = make_trainer(
            tiny_model_dir,
            tmp_path / str(size),
            trainer_kwargs={"callbacks": [Record()]},
            max_steps=1,
            max_grad_norm=0,
            per_device_train_batch_size=size,
            gradient_accumulation_steps=count,
            num_mini_batches=1,
            num_virtual_tokens=2,
        )
        trainer.policy.backbone.generation_config.eos_token_id = list(range(20, 70))
        trainer.train()
        assert len(set(trainer.experience.mask.sum(1).tolist())) > 2
    for other in gradients[1:]:
        torch.testing.assert_close(other, gradients[0], atol=1e-5, rtol=1e-4)


class FirstCharacterReward:
    """1 for the whole caption, and 2 on its first character."""

    def __call__(self, completions, **kwargs):
        return [3.0] * len(completions)

    def credit(self, completions, **kwargs):
        return [[Credit(0, 1, 2.0)]] * len(completions)


def test_caption_credit_reaches_the_first_token_and_word_credit_stays_near_its_word(tiny_model_dir, tmp_path):
    trainer = make_trainer(
        tiny_model_dir,
        tmp_path,
        FirstCharacterReward(),
        max_steps=1,
        response_length=60,
        group_baseline=False,
        missing_eos_penalty=0.25,
        word_gamma=0.5,
        kl_coef=0.0,
    )
    trainer.train()
    experience = trainer.experience
    ended = (experience.tokens == trainer.policy.family.tokenizer.eos_token_id).any(1)
    assert not ended.all()
    expected = torch.where(ended, 1.0, 0.75)[:, None] * experience.mask
    torch.testing.assert_close(experience.returns[..., 0], expected)
    assert experience.returns[:, 0, 1].max() == 2
    assert not experience.returns[:, 5:, 1].any()


def test_the_reward_lands_on_the_first_end_token_when_pad_is_one_of_several(tiny_model_dir, tmp_path):
    def constant(completions, **kwargs):
        return [1.0] * len(completions)

    settings = {"response_length": 3, "per_device_train_batch_size": 32, "group_baseline": False, "kl_coef": 0.0}
    trainer = make_trainer(tiny_model_dir, tmp_path, constant, max_steps=1, gamma=0.5, **settings)
    eos = [0, *range(20, 110)]
    trainer.policy.backbone.generation_config.update(eos_token_id=eos, pad_token_id=0)
    trainer.train()
    expected = {1: [1, 0, 0], 2: [0.5, 1, 0], 3: [0.25, 0.5, 1]}
    endings = set()
    for tokens, returns in zip(trainer.experience.tokens.tolist(), trainer.experience.returns[..., 0], strict=True):
        ending = next((place for place, token in enumerate(tokens, 1) if token in eos), None)
        assert returns.tolist() == expected[ending or 3]
        endings.add(ending)
    assert endings == {1, 2, 3, None}


def test_credit_goes_to_the_token_that_completes_the_span():
    pieces = [" A", " fris", "bee", " and", " é", "clair", ""]
    completion = Completion("A frisbee and éclair", list(range(7)), truncated=False)
    credits = [Credit(2, 9, 1.0), Credit(14, 20, 2.0), Credit(20, 20, -4.0), Credit(0, 1, 8.0)]
    values = credit_per_token(credits, completion, lambda ids: "".join(pieces[index] for index in ids))
    assert values == [8, 0, 1, 0, 0, 2, -4]


def test_rewards_are_called_as_trl_calls_them(tiny_model_dir, tmp_path):
    seen = {}

    async def conversational(prompts, completions, image, colour, trainer_state, log_metric, log_extra, **kwargs):
        seen.update(prompt=prompts[0], role=completions[0][0]["role"], mode=image[0].mode, step=trainer_state.max_steps)
        log_metric("mine", 7)
        log_extra("colour", colour)
        return [2.0] * len(completions)

    def inapplicable(completions, **kwargs):
        return [None] * len(completions)

    prompt = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": "A dog?"}]}]
    dataset = tiny.dataset(4, prompt=[prompt] * 4, colour=["red"] * 4)
    trainer = make_trainer(tiny_model_dir, tmp_path, [conversational, inapplicable], dataset, reward_weights=[0.5, 1])
    trainer.train()
    assert seen == {"prompt": dataset[0]["prompt"], "role": "assistant", "mode": "RGB", "step": 4}
    assert (rollout_rows(trainer)[0]["objective/scores"], rollout_rows(trainer)[0]["mine"]) == (1, 7)
    sample = json.loads((tmp_path / "sample_captions.jsonl").read_text().splitlines()[0])
    assert (sample["prompt"], sample["colour"]) == ("A dog?", "red")


def test_each_photo_gets_a_random_instruction_and_each_pass_every_photo(tiny_model_dir, tmp_path):
    schedule = make_trainer(tiny_model_dir, tmp_path, instructions=["A", "B", "C"]).schedule
    passes = [[schedule.photo_index(5 * n + visit) for visit in range(5)] for n in range(2)]
    assert passes[0] != passes[1] and sorted(passes[0]) == sorted(passes[1]) == list(range(5))
    assert {schedule.example(visit).instruction for visit in range(20)} == {"A", "B", "C"}


def test_evaluation_runs_during_training_and_picks_the_best(tiny_model_dir, tmp_path):
    trainer = make_trainer(
        tiny_model_dir,
        tmp_path,
        trainer_kwargs={"eval_dataset": tiny.dataset(7)},
        max_steps=6,
        eval_strategy="steps",
        eval_steps=2,
        save_steps=2,
        load_best_model_at_end=True,
        metric_for_best_model="reward",
        learning_rate=0.05,
    )
    trainer.train()
    rows = [row for row in trainer.state.log_history if "eval_chair_s" in row]
    assert [row["step"] for row in rows] == [2, 4, 6]
    assert trainer.evaluate()["eval_reward"] == max(row["eval_reward"] for row in rows)


def test_training_on_from_a_run_changes_it_and_keeps_the_base_model_as_reference(tiny_model_dir, tmp_path):
    first = make_trainer(tiny_model_dir, tmp_path / "first", learning_rate=0.05, num_virtual_tokens=2)
    first.train()
    second = make_trainer(tmp_path / "first", tmp_path / "second", max_steps=2)
    before = trained_tensors(second)
    torch.testing.assert_close(before, trained_tensors(first))
    second.train()
    assert all(not torch.equal(after, before[name]) for name, after in trained_tensors(second).items())
    assert rollout_rows(second)[0]["objective/kl"] > 0.1
    config = json.loads((tmp_path / "second/policy_config.json").read_text())
    assert (config["base_model"], config["kl_reference"]) == (tiny_model_dir, "base_model")

    resumed = make_trainer(tmp_path / "first", tmp_path / "second")
    resumed.train(resume_from_checkpoint=True)
    unbroken = make_trainer(tmp_path / "first", tmp_path / "unbroken")
    unbroken.train()
    assert [row["objective/kl"] for row in rollout_rows(resumed)] == [
        row["objective/kl"] for row in rollout_rows(unbroken)
    ]


def test_another_run_is_overwritten_only_when_asked(tiny_model_dir, tmp_path):
    make_trainer(tiny_model_dir, tmp_path).train()
    (tmp_path / "notes.txt").write_text("mine")
    before = (tmp_path / "policy.safetensors").read_bytes()
    for action in ("train", "save_model"):
        with pytest.raises(InputError, match="already holds a run"):
            getattr(make_trainer(tiny_model_dir, tmp_path), action)()
    assert (tmp_path / "policy.safetensors").read_bytes() == before
    make_trainer(tiny_model_dir, tmp_path, max_steps=2, overwrite_output_dir=True).train()
    assert [path.name for path in tmp_path.glob("checkpoint-*")] == ["checkpoint-2"]
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_no_telemetry_is_sent(tiny_model_dir, tmp_path, monkeypatch):
    monkeypatch.delenv("CI", raising=False)
    monkeypatch.setattr("trl.trainer.base_trainer.send_telemetry", lambda **kwargs: pytest.fail("telemetry"))
    make_trainer(tiny_model_dir, tmp_path)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"instructions": ["Please", " dog" * 600]}, "prompt is too long"),
        ({"dataset": tiny.dataset(2, prompt=["Please", " dog" * 600])}, "prompt is too long"),
        ({"instructions": ["<image> Please"]}, "Leave <image> out"),
        ({"dataset": tiny.dataset(0)}, "no photos"),
        ({"dataset": tiny.dataset(2).remove_columns("objects"), "reward": None}, "column 'objects'"),
        ({"reward": [planted_reward], "reward_weights": [1, 2]}, "2 reward_weights"),
        ({"temperature": 0}, "temperature must be above 0"),
        ({"lora_r": 0, "num_virtual_tokens": 0}, "nothing to train"),
    ],
)
def test_bad_input_is_refused_before_training(tiny_model_dir, tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        make_trainer(tiny_model_dir, tmp_path, **settings)


def test_a_photo_too_large_for_the_context_is_named_before_training(tmp_path):
    model = tiny.save(tiny.FAMILIES["qwen2_vl"], tmp_path / "model")
    pictures = [tiny.picture(seed).resize((64, 64) if seed == 3 else (16, 16)) for seed in range(5)]
    dataset = tiny.dataset(5, image=pictures)
    settings = {"instructions": ["Please"], "response_length": 490}
    make_trainer(model, tmp_path / "run", dataset=dataset.select([0, 1, 2, 4]), **settings)
    with pytest.raises(InputError, match="16 for image 3"):
        make_trainer(model, tmp_path / "run", dataset=dataset, **settings)


@pytest.mark.parametrize(
    ("value", "count", "message"), [(float("nan"), 8, "broken returned NaN"), (1.0, 3, "one number")]
)
def test_a_broken_reward_is_named_before_any_update(tiny_model_dir, tmp_path, value, count, message):
    def broken(**kwargs):
        return [value] * count

    trainer = make_trainer(tiny_model_dir, tmp_path, broken)
    with pytest.raises(InputError, match=message):
        trainer.train()
    assert trainer.state.global_step == 0


def test_a_four_bit_backbone_trains_under_lora_and_loads_again(family_dir, tmp_path):
    trainer = make_trainer(family_dir, tmp_path, load_in_4bit=True, num_mini_batches=1, max_steps=2)
    quantised = [name for name, layer in trainer.policy.named_modules() if type(layer).__name__ == "Linear4bit"]
    assert quantised and all("text_model" in name or "language_model" in name for name in quantised)
    trainer.train()
    assert [row["val/ratio"] for row in rollout_rows(trainer)] == pytest.approx([1, 1], abs=1e-2)
    assert rollout_rows(trainer)[1]["objective/kl"] != pytest.approx(0, abs=1e-5)
    assert load_policy(tmp_path).fingerprint == trainer.policy.fingerprint


def test_bf16_keeps_the_adapter_in_full_precision(family_dir, tmp_path):
    trainer = make_trainer(family_dir, tmp_path, bf16=True, num_mini_batches=1, max_steps=2, num_virtual_tokens=2)
    trainer.train()
    assert trainer.policy.family.output_layer.weight.dtype == torch.bfloat16
    assert {tensor.dtype for tensor in trained_tensors(trainer).values()} == {torch.float32}
    assert [row["val/ratio"] for row in rollout_rows(trainer)] == pytest.approx([1, 1], abs=2e-2)
