"""TRL's stock `GRPOTrainer`, set up to do the work that a `VLMPPOConfig` describes."""

import dataclasses
import time

import torch
from transformers import AutoConfig, AutoProcessor, TrainerCallback
from trl import GRPOConfig, GRPOTrainer

from trl_vlm_halluc.rewards import FaithfulCaptionReward


def stock_trainer(model, config, dataset):
    """The same photos, instruction, reward, LoRA, batches and sampling."""
    (lora,) = config.peft_configs(AutoConfig.from_pretrained(model).text_config.num_hidden_layers)
    shared = (
        "output_dir per_device_train_batch_size gradient_accumulation_steps num_generations temperature learning_rate "
        "lr_scheduler_type lr_scheduler_kwargs warmup_steps activation_checkpointing bf16 use_cpu seed disable_tqdm"
    )
    processor = AutoProcessor.from_pretrained(model, do_image_splitting=False, padding_side="left")
    args = GRPOConfig(
        **{name: getattr(config, name) for name in shared.split()},
        max_steps=config.total_steps(len(dataset)),
        generation_batch_size=config.batch_size,
        num_iterations=config.num_ppo_epochs,
        max_completion_length=config.response_length,
        beta=config.kl_coef,
        logging_steps=config.steps_per_rollout,
        generation_kwargs={"suppress_tokens": [processor.image_token_id]},  # sampling one would crash the run
        save_strategy="no",
        model_init_kwargs={"dtype": torch.bfloat16 if config.bf16 else torch.float32},
    )
    prompt = [{"role": "user", "content": config.instructions[0]}]
    return GRPOTrainer(
        model,
        FaithfulCaptionReward(),
        args,
        dataset.add_column("prompt", [prompt] * len(dataset)),
        processing_class=processor,
        peft_config=dataclasses.replace(lora, exclude_modules=r".*vision_(model|tower).*"),
    )


def train_for(seconds, model, config, dataset, folder):
    """Train until the first step that ends past the time limit, and save the merged model."""
    trainer = stock_trainer(model, config, dataset)
    deadline = time.monotonic() + seconds

    class Deadline(TrainerCallback):
        def on_step_end(self, args, state, control, **kwargs):
            control.should_training_stop |= time.monotonic() > deadline

    trainer.add_callback(Deadline())
    trainer.save_metrics("train", trainer.train().metrics | {"steps": trainer.state.global_step}, combined=False)
    trainer.model.merge_and_unload().float().save_pretrained(folder)
    trainer.processing_class.save_pretrained(folder)
