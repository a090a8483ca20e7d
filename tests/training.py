"""A small trainer, and a reward that a small model can learn."""

import tiny
import torch

from trl_vlm_halluc import VLMPPOConfig, VLMPPOTrainer

SMALL = {
    "response_length": 10,
    "num_generations": 2,
    "per_device_train_batch_size": 4,
    "gradient_accumulation_steps": 1,
    "num_mini_batches": 2,
    "num_ppo_epochs": 1,
    "temperature": 1.0,
    "lr_scheduler_type": "constant",
    "num_virtual_tokens": 0,
    "max_steps": 4,
    "disable_tqdm": True,
    "use_cpu": True,
}


def planted_reward(completion_ids, **kwargs):
    """The share of a caption's tokens that come from one tenth of the vocabulary."""
    return [sum(token % 10 == 3 for token in ids) / len(ids) for ids in completion_ids]


def make_trainer(model, folder, reward=planted_reward, dataset=None, trainer_kwargs=None, **settings):
    args = VLMPPOConfig(str(folder), **SMALL | settings)
    return VLMPPOTrainer(model, reward, args, tiny.dataset(5) if dataset is None else dataset, **trainer_kwargs or {})


def rollout_rows(trainer):
    return [row for row in trainer.state.log_history if "episode" in row]


def trained_tensors(trainer):
    return {name: p.detach().clone() for name, p in trainer.model.named_parameters() if p.requires_grad}


def assert_same_weights(first, second):
    torch.testing.assert_close(trained_tensors(first), trained_tensors(second), atol=0, rtol=0)
