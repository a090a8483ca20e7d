"""What the claim reward brings with it: the lesson in stopping, and the base model's length."""

import pytest
import tiny
import torch
from training import make_trainer, rollout_rows

from trl_vlm_halluc import load_policy
from trl_vlm_halluc.metrics.text import words
from trl_vlm_halluc.ppo.stopping import stop_labels
from trl_vlm_halluc.rewards import ClaimReward, FaithfulCaptionReward, LengthReward
from trl_vlm_halluc.rewards.base import Reward


def test_a_cut_off_caption_should_have_stopped_after_its_last_whole_sentence(tiny_model_dir):
    policy = load_policy(tiny_model_dir)
    cut, ended = (
        policy.family.tokenizer.encode(text, add_special_tokens=False) for text in ("A dog. A cat. A", "A dog. A")
    )
    ended += policy.family.eos_ids[:1]
    labels = stop_labels(policy, [ended, cut])
    assert {policy.text(cut[: index - len(ended)]): stop for index, stop in labels.items()} == {
        "A dog.": False,
        "A dog. A cat.": True,
    }


@pytest.mark.parametrize("stop", [True, False])
def test_the_lesson_moves_the_chance_of_stopping_towards_its_label(tiny_model_dir, tmp_path, monkeypatch, stop):
    monkeypatch.setattr("trl_vlm_halluc.ppo.trainer.stop_labels", lambda policy, responses: {0: stop})
    trainer = make_trainer(tiny_model_dir, tmp_path, stop_weight=500, learning_rate=0.01, kl_coef=0)
    policy = trainer.policy

    @torch.no_grad()
    def chance():
        hidden = policy.decoder.read(
            [policy.prompt(policy.encode(tiny.picture(0)), trainer.args.instructions[0])], [[0]]
        )
        return policy.head.logits(hidden).softmax(-1)[0, policy.family.eos_ids].sum()

    before = chance()
    trainer.train()
    assert (chance() > before) == stop and "loss/stop_avg" in rollout_rows(trainer)[-1]


def test_a_reward_gets_the_base_models_length_for_each_prompt(tiny_model_dir, tmp_path):
    seen = set()

    class Watching(Reward):
        follows_base_length = True

        def score(self, captions, prompts, base_words, completion_ids, **columns):
            seen.update(zip(prompts, base_words, strict=True))
            return [float(ids[0] % 2) for ids in completion_ids]

    dataset = tiny.dataset(2, prompt=["Is there a dog?", "Please describe this image."])
    replies = load_policy(tiny_model_dir).generate(list(dataset["image"]), list(dataset["prompt"]), 10)
    make_trainer(tiny_model_dir, tmp_path, Watching(), dataset, learning_rate=0.1, num_virtual_tokens=2).train()
    assert seen == {(prompt, len(words(own.text))) for prompt, own in zip(dataset["prompt"], replies, strict=True)}


@pytest.mark.parametrize(
    ("reward", "weights"), [(ClaimReward, (2, 3)), (FaithfulCaptionReward, (2, 0)), (LengthReward, (0, 0))]
)
def test_a_reward_brings_its_own_lessons(tiny_model_dir, tmp_path, reward, weights):
    trainer = make_trainer(tiny_model_dir, tmp_path, reward(), max_steps=2)
    trainer.train()
    assert (trainer.quiz.weight, trainer.stop_weight) == weights
    assert ("claims/false" in rollout_rows(trainer)[0]) == (reward is ClaimReward)
