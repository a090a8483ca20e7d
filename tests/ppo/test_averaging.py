import pytest
import tiny
import torch
from safetensors.torch import load_file
from training import make_trainer, rollout_rows

from trl_vlm_halluc import load_policy

SETTINGS = {"num_virtual_tokens": 2, "num_mini_batches": 1, "save_steps": 1, "learning_rate": 0.05}
EVALUATED = {"eval_strategy": "steps", "eval_steps": 1, "trainer_kwargs": {"eval_dataset": tiny.dataset(4)}}


@pytest.fixture
def train(tiny_model_dir, tmp_path):
    def run(name, weight_averaging, resume=None, **settings):
        trainer = make_trainer(
            tiny_model_dir, tmp_path / name, weight_averaging=weight_averaging, **SETTINGS | settings
        )
        trainer.train(resume)
        return trainer

    return run


def adapter(folder):
    return load_file(folder / "policy.safetensors")


def test_the_result_is_a_mean_of_the_steps_and_training_is_unchanged(train, tmp_path):
    plain, averaged = train("plain", 0), train("averaged", 1, **EVALUATED)
    steps = [adapter(tmp_path / f"plain/checkpoint-{step}") for step in (1, 2, 3, 4)]
    # With a span of the whole run, a step weighs as much as its number.
    expected = {name: sum(n * step[name] for n, step in enumerate(steps, 1)) / 10 for name in steps[0]}
    assert not torch.allclose(expected["soft_prompt.weight"], steps[-1]["soft_prompt.weight"], atol=1e-3)
    for result in (adapter(tmp_path / "averaged"), adapter(tmp_path / "averaged/checkpoint-4")):
        torch.testing.assert_close(result, expected)
    torch.testing.assert_close(averaged.policy.adapter_parameters(), expected)
    torch.testing.assert_close(load_file(tmp_path / "averaged/checkpoint-4/last_step.safetensors"), steps[-1])
    torch.testing.assert_close(adapter(tmp_path / "plain"), steps[-1], atol=0, rtol=0)
    assert [row["loss"] for row in rollout_rows(plain)] == [row["loss"] for row in rollout_rows(averaged)]


def test_evaluation_during_a_run_is_of_what_its_checkpoint_holds(train, tmp_path):
    seen = {}

    def reward(completions, trainer_state, **kwargs):
        seen[trainer_state.global_step, len(completions)] = completions
        return [float(len(str(completion))) for completion in completions]

    photos = tiny.dataset(3)
    trainer = train("run", 1, reward=reward, **EVALUATED | {"trainer_kwargs": {"eval_dataset": photos}})
    policy = load_policy(tmp_path / "run/checkpoint-3")
    captions = policy.generate(list(photos["image"]), trainer.args.instructions[:1] * 3, trainer.args.response_length)
    assert seen[3, 3] == [caption.text for caption in captions]


def test_the_best_checkpoint_wins_over_the_last_mean(train, tmp_path):
    def falling(completions, trainer_state, **kwargs):
        return [row - trainer_state.global_step for row in range(len(completions))]

    best = {"load_best_model_at_end": True, "metric_for_best_model": "reward"}
    train("run", 1, reward=falling, **EVALUATED, **best)
    torch.testing.assert_close(adapter(tmp_path / "run"), adapter(tmp_path / "run/checkpoint-1"), atol=0, rtol=0)
