import errno
import os
import shutil
import signal
from types import SimpleNamespace

import pytest
import tiny
import torch
from training import assert_same_weights, make_trainer, rollout_rows
from transformers import AutoModelForImageTextToText, TrainerCallback

from trl_vlm_halluc.errors import InputError

SETTINGS = {"num_virtual_tokens": 2, "save_steps": 2, "max_steps": 6, "kl_horizon": 20, "learning_rate": 0.01}
SETTINGS["weight_averaging"] = 1.0  # so that the mean differs from the last step in so short a run


class Killed(BaseException):
    pass


class AtStep(TrainerCallback):
    def __init__(self, step, action):
        self.step, self.action = step, action

    def on_step_begin(self, args, state, control, **kwargs):
        if state.global_step + 1 == self.step:
            self.action()


def kill():
    raise Killed


@pytest.fixture
def trainer(tiny_model_dir, tmp_path):
    def build(name="run", callbacks=None, **settings):
        return make_trainer(
            tiny_model_dir, tmp_path / name, trainer_kwargs={"callbacks": callbacks}, **SETTINGS | settings
        )

    return build


def assert_resumes_to_unbroken(trainer, **settings):
    unbroken, resumed = trainer("unbroken", **settings), trainer(**settings)
    unbroken.train()
    resumed.train(resume_from_checkpoint=True)
    assert_same_weights(resumed, unbroken)
    assert resumed.kl_coef == unbroken.kl_coef != unbroken.args.kl_coef
    states = [run.optimizer.state_dict()["state"] for run in (resumed, unbroken)]
    torch.testing.assert_close(*states, atol=0, rtol=0)
    assert rollout_rows(resumed)[-1]["objective/scores"] == rollout_rows(unbroken)[-1]["objective/scores"]


@pytest.mark.parametrize("step", [3, 6])
def test_a_killed_run_resumes_to_the_weights_of_an_unbroken_one(trainer, step):
    with pytest.raises(Killed):
        trainer(callbacks=[AtStep(step, kill)], lr_scheduler_type="linear").train()
    assert_resumes_to_unbroken(trainer, lr_scheduler_type="linear")


def test_a_run_that_ended_inside_a_rollout_can_be_extended(trainer):
    trainer(max_steps=3).train()
    assert_resumes_to_unbroken(trainer)


@pytest.mark.parametrize(("number", "error"), [(signal.SIGINT, KeyboardInterrupt), (signal.SIGTERM, SystemExit)])
def test_a_signal_leaves_a_whole_checkpoint(trainer, tmp_path, number, error):
    with pytest.raises(error):
        trainer(callbacks=[AtStep(3, lambda: os.kill(os.getpid(), number))]).train()
    assert (tmp_path / "run/checkpoint-3/checkpoint.json").exists()
    assert_resumes_to_unbroken(trainer)


def test_each_file_cut_short_is_named_and_the_last_whole_checkpoint_is_taken(trainer, tmp_path, caplog):
    whole = trainer("whole")
    whole.train()
    for path in sorted((tmp_path / "whole/checkpoint-6").iterdir()):
        shutil.rmtree(tmp_path / "run", ignore_errors=True)
        shutil.copytree(tmp_path / "whole", tmp_path / "run")
        damaged = tmp_path / "run/checkpoint-6" / path.name
        damaged.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
        with pytest.raises(InputError, match=rf"{path.name} is missing or damaged.*checkpoint-4"):
            trainer().train(resume_from_checkpoint=damaged.parent)
        resumed = trainer()
        resumed.train(resume_from_checkpoint=True)
        assert str(damaged) in caplog.text
        assert_same_weights(resumed, whole)


def test_a_full_disk_is_explained_and_the_last_checkpoint_survives(trainer, monkeypatch):
    def full(*args, **kwargs):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match=r"checkpoint-4 could not be written.*No space"):
        trainer(callbacks=[AtStep(3, lambda: patch.setattr(torch, "save", full))], save_total_limit=1).train()
    assert_resumes_to_unbroken(trainer, save_total_limit=1)


def test_a_run_killed_during_its_first_save_starts_again(trainer, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(torch, "save", lambda *args, **kwargs: kill())
        trainer().train()
    assert_resumes_to_unbroken(trainer)


def test_resuming_a_finished_run_changes_nothing(trainer):
    trainer().train()
    assert_resumes_to_unbroken(trainer)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"num_generations": 4}, "num_generations"),
        ({"dataset": tiny.dataset(6)}, "photos"),
        ({"lora_r": 2}, "adapter"),
        ({"image_splitting": True}, "image_splitting"),
        ({"bf16": True}, "base model weights"),
    ],
)
def test_resuming_as_another_run_is_refused(trainer, settings, message):
    trainer(max_steps=2).train()
    with pytest.raises(InputError, match=message):
        trainer(**settings).train(resume_from_checkpoint=True)


def test_a_checkpoint_resumes_after_an_upgrade(trainer, monkeypatch):
    before = trainer(max_steps=2)
    before.train()
    monkeypatch.setattr("trl_vlm_halluc.models.policy.transformers", SimpleNamespace(__version__="5.99.0"))
    assert trainer("other").policy.backbone_fingerprint != before.policy.backbone_fingerprint
    assert_resumes_to_unbroken(trainer)


def test_resuming_on_other_weights_is_refused(trainer, tiny_model_dir, tmp_path):
    trainer(max_steps=2).train()
    other = shutil.copytree(tiny_model_dir, tmp_path / "other")
    model = AutoModelForImageTextToText.from_pretrained(tiny_model_dir)
    model.get_output_embeddings().weight.data[0, 0] += 1
    model.save_pretrained(other)
    with pytest.raises(InputError, match="other base model weights"):
        make_trainer(other, tmp_path / "run", **SETTINGS).train(resume_from_checkpoint=True)
