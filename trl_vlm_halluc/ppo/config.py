"""The settings of a PPO run."""

import math
import os
from collections.abc import Container
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from peft import LoraConfig, PeftConfig, PromptTuningConfig

from trl_vlm_halluc.errors import InputError
from trl_vlm_halluc.kernels import has_native_bf16
from trl_vlm_halluc.models.features import DEFAULT_CACHE_GB
from trl_vlm_halluc.ppo import zero
from trl_vlm_halluc.ppo.trl_base import BaseConfig
from trl_vlm_halluc.prompts import DEFAULT_PROMPT
from trl_vlm_halluc.rewards.base import Lesson
from trl_vlm_halluc.settings import NOT_NEGATIVE, POSITIVE, SHARE, Rule, one_of, setting

LORA_LEARNING_RATE = 2e-3
DECAY_STEPS = 32
SOFT_PROMPT_LEARNING_RATE = 3e-2
QUESTION_WEIGHT = 2.0
STOP_WEIGHT = 3.0
DEFAULT_PASSES = 4
DEFAULT_MAX_EPISODES = 8192
INSTRUCTIONS = (
    DEFAULT_PROMPT,
    "Describe this photo in detail.",
    "Write a detailed description of this picture.",
    "What does this image show? Describe it thoroughly.",
)


@dataclass
class VLMPPOConfig(BaseConfig):
    """Settings of `VLMPPOTrainer`, on top of `transformers.TrainingArguments`.

    An episode is one sampled caption, and a step is one optimiser update. On each process, a step takes
    `per_device_train_batch_size * gradient_accumulation_steps` captions, and a rollout `num_mini_batches` times that.
    Fields that TRL 1.12's `PPOConfig` had keep their names.
    """

    _VALID_DICT_FIELDS: ClassVar[list[str]] = [*BaseConfig._VALID_DICT_FIELDS, "model_init_kwargs"]

    # How long
    total_episodes: int | None = setting(
        None,
        f"Captions to sample in all, rounded up to whole rollouts. By default {DEFAULT_PASSES} passes over the photos, "
        f"and at most {DEFAULT_MAX_EPISODES}. `max_steps` overrides it.",
    )
    num_train_epochs: float = setting(0, "If above 0, passes over the photos, in place of `total_episodes`.")

    # Rollouts
    num_generations: int = setting(4, "Captions sampled for each photo. They share its features and its prefix.")
    response_length: int = setting(112, "Token limit of a caption. One that reaches it ends there.")
    temperature: float = setting(0.7, "Sampling temperature. Nothing else shapes the distribution.")
    instructions: list[str] = setting(
        list(INSTRUCTIONS), "A photo with no `prompt` gets a random one of these. Evaluation uses the first."
    )
    local_rollout_forward_batch_size: int = setting(64, "Captions that a process samples at once.")
    missing_eos_penalty: float | None = setting(None, "Taken off the reward of a caption that reaches the limit.")
    reward_weights: list[float] | None = setting(None, "The weight of each reward function; 1 by default.")

    # PPO
    per_device_train_batch_size: int = setting(8, "Captions in one forward and backward pass.")
    gradient_accumulation_steps: int = setting(1, "Passes that add up to one step.")
    num_mini_batches: int = setting(8, "Steps in one epoch over a rollout.")
    num_ppo_epochs: int = setting(1, "Epochs over each rollout.")
    cliprange: float = setting(0.2, "Clip range of the probability ratio.")
    cliprange_value: float = setting(0.2, "Clip range of the critic's values.")
    vf_coef: float = setting(0.1, "Weight of the value loss.")
    gamma: float = setting(1.0, "Discount of a reward for the whole caption.")
    lam: float = setting(1.0, "GAE's lambda. With `gamma`, it decides how far back such a reward reaches.")
    word_gamma: float = setting(0.8, "Discount of the credit on a word and of the per-token KL penalty.")
    group_baseline: bool = setting(True, "Measure a whole-caption reward against the photo's other captions.")
    whiten_rewards: bool = setting(False, "Scale the rewards to unit variance.")
    kl_coef: float = setting(0.02, "Initial weight of the per-token KL penalty against the base model.")
    kl_estimator: str = setting("k1", "Estimator of that KL.", choices=["k1", "k3"])
    kl_target: float = setting(0.3, "KL per token that the weight adapts to reach. 0 keeps the weight fixed.")
    kl_horizon: int = setting(1000, "Episodes over which the weight can change by about a fifth.")
    question_weight: float | None = setting(
        None,
        "Each photo with `objects` is also asked two yes-or-no questions, and an answer weighs as much as so many "
        f"tokens. By default {QUESTION_WEIGHT} with the rewards claims and faithful, and 0 with others alone.",
    )
    stop_weight: float | None = setting(
        None,
        "A caption that reaches the limit teaches where it should have stopped, and each of its sentence ends weighs "
        f"as much as so many tokens. By default {STOP_WEIGHT} with the reward claims, and 0 with others alone.",
    )

    # Adapter and model
    lora_r: int = setting(8, "LoRA's rank, or 0 for no LoRA. A `peft_config` replaces this and the next five.")
    lora_alpha: int = setting(16, "LoRA's alpha.")
    lora_target_modules: list[str] = setting(
        ["q_proj", "v_proj", "o_proj", "down_proj"], "The language model's layers that get LoRA, by name."
    )
    lora_layer_share: float = setting(1.0, "The share of the language model's blocks, from the top, that get LoRA.")
    num_virtual_tokens: int = setting(20, "Length of the soft prompt, or 0 for none.")
    prompt_tuning_init_text: str = setting(
        "Name every object that you can clearly see, and nothing that you would have to guess. ",
        "The text that the soft prompt starts from. If empty, it starts from random words.",
    )
    image_splitting: bool | None = setting(None, "Let SmolVLM split a photo into tiles. Off for a base model.")
    load_in_4bit: bool | None = setting(None, "Hold the language model in 4 bits. Off for a base model.")
    feature_cache_gb: float = setting(DEFAULT_CACHE_GB, "Limit of the disk cache of image features. 0 turns it off.")
    model_init_kwargs: dict | str | None = setting(None, "Arguments of `from_pretrained`, for a model given by name.")

    # Optimiser
    learning_rate: float | None = setting(
        None, f"Of the adapter. By default {LORA_LEARNING_RATE} for LoRA and {SOFT_PROMPT_LEARNING_RATE} for a prompt."
    )
    soft_prompt_learning_rate: float | None = setting(None, "Of the soft prompt, where it should differ from LoRA's.")
    critic_learning_rate: float = setting(3e-3, "Of the critic.")
    lr_scheduler_type: str = setting("inverse_sqrt", "Of all three rates. This one lets a run be extended exactly.")
    weight_averaging: float = setting(
        0.25, "The adapter that is saved and evaluated is a mean over about this last share of the steps. 0 for none."
    )

    # TRL's defaults are bf16, which raises on a CPU, and activation checkpointing, which costs a third more.
    bf16: bool | None = setting(None, "Hold and run the backbone in bfloat16. On by default where a GPU supports it.")
    activation_checkpointing: bool | None = setting(None, "Save memory by running each block twice. Off by default.")
    ddp_find_unused_parameters: bool = setting(False, "Every trained parameter is used in every pass.")

    # Logs and files
    logging_strategy: str = setting("no", "Every rollout logs one row. This adds rows between them.")
    num_sample_generations: int = setting(10, "How many times in a run sample captions are logged.")
    per_device_eval_batch_size: int = setting(64, "Captions that a process writes at once in evaluation.")
    save_steps: float = setting(32, "Steps between checkpoints, rounded up to the end of a rollout.")
    overwrite_output_dir: bool = setting(False, "Delete the run that `output_dir` already holds.")

    def __post_init__(self) -> None:
        self._check_ranges()
        if self.bf16 is None:
            on_gpu = not (self.fp16 or self.use_cpu) and torch.cuda.is_available()
            self.bf16 = on_gpu and has_native_bf16(torch.device("cuda"))
        if self.activation_checkpointing is None:
            self.activation_checkpointing = bool(self.gradient_checkpointing)  # its older name
        if self.soft_prompt_learning_rate is None:
            self.soft_prompt_learning_rate = (
                SOFT_PROMPT_LEARNING_RATE if self.learning_rate is None else self.learning_rate
            )
        if self.learning_rate is None:
            self.learning_rate = LORA_LEARNING_RATE
        if self.lr_scheduler_type == "inverse_sqrt" and not self.lr_scheduler_kwargs:
            self.lr_scheduler_kwargs: dict | str | None = {"timescale": DECAY_STEPS}
        if isinstance(self.instructions, str):
            self.instructions = [self.instructions]
        super().__post_init__()
        zero.load_models_whole()
        if int(os.environ.get("WORLD_SIZE", "1")) > self.world_size:  # each would train alone, into one folder
            raise InputError("Several processes were launched, but there is no GPU. To train on the CPU, set use_cpu.")
        self._n_gpu = min(self.n_gpu, 1)  # several GPUs take one process each; `DataParallel` cannot split a rollout

    def lesson_weights(self, offered: Container[Lesson]) -> dict[Lesson, float]:
        """A lesson belongs to its reward. With other rewards, nothing else should be learnt unasked."""
        lessons = {
            Lesson.ANSWERING: (self.question_weight, QUESTION_WEIGHT),
            Lesson.STOPPING: (self.stop_weight, STOP_WEIGHT),
        }
        return {key: usual * (key in offered) if own is None else own for key, (own, usual) in lessons.items()}

    def _check_ranges(self) -> None:
        POSITIVE.check(
            self,
            "total_episodes num_generations response_length temperature local_rollout_forward_batch_size kl_horizon "
            "per_device_train_batch_size per_device_eval_batch_size gradient_accumulation_steps num_mini_batches "
            "num_ppo_epochs cliprange cliprange_value lora_layer_share",
        )
        NOT_NEGATIVE.check(
            self,
            "num_train_epochs kl_coef kl_target vf_coef question_weight stop_weight lora_r num_virtual_tokens "
            "feature_cache_gb learning_rate soft_prompt_learning_rate critic_learning_rate seed",
        )
        SHARE.check(self, "gamma lam word_gamma lora_layer_share weight_averaging")
        one_of("k1", "k3").check(self, "kl_estimator")
        Rule("at least one instruction", bool).check(self, "instructions")

    @property
    def model_kwargs(self) -> dict[str, Any]:
        """Arguments of `from_pretrained`. The backbone is held and run in the precision that is asked for."""
        assert not isinstance(self.model_init_kwargs, str)  # parsed by `TrainingArguments`
        dtype = torch.bfloat16 if self.bf16 else torch.float16 if self.fp16 else torch.float32
        return {"dtype": dtype, **(self.model_init_kwargs or {})}

    @property
    def local_mini_batch_size(self) -> int:
        return self.per_device_train_batch_size * self.gradient_accumulation_steps

    @property
    def local_batch_size(self) -> int:
        return self.local_mini_batch_size * self.num_mini_batches

    @property
    def batch_size(self) -> int:
        """Captions in one rollout, over all processes."""
        return self.local_batch_size * self.world_size

    @property
    def steps_per_rollout(self) -> int:
        return self.num_mini_batches * self.num_ppo_epochs

    def total_steps(self, photos: int) -> int:
        if self.max_steps > 0:
            return self.max_steps
        one_pass = photos * self.num_generations
        episodes = (
            self.total_episodes
            or self.num_train_epochs * one_pass
            or min(DEFAULT_PASSES * one_pass, DEFAULT_MAX_EPISODES)
        )
        return math.ceil(episodes / self.batch_size) * self.steps_per_rollout

    def peft_configs(self, blocks: int) -> list[PeftConfig]:
        """The adapters that these settings describe, for a language model with so many blocks."""
        configs: list[PeftConfig] = []
        if self.lora_r:
            layers = list(range(blocks - math.ceil(blocks * self.lora_layer_share), blocks))
            configs.append(
                LoraConfig(
                    r=self.lora_r,
                    lora_alpha=self.lora_alpha,
                    target_modules=self.lora_target_modules,
                    layers_to_transform=layers,
                )
            )
        if self.num_virtual_tokens:
            text = self.prompt_tuning_init_text
            configs.append(PromptTuningConfig(num_virtual_tokens=self.num_virtual_tokens, prompt_tuning_init_text=text))
        if not configs:
            raise InputError("There is nothing to train: set lora_r or num_virtual_tokens above 0.")
        return configs
