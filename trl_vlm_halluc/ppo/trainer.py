"""PPO inside `Trainer`'s own loop, which brings the optimiser, callbacks, loggers and distribution."""

import copy
import os
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar

import torch
from datasets import Dataset
from torch import Tensor
from transformers import AutoProcessor, PreTrainedModel, TrainerCallback, set_seed

from trl_vlm_halluc.errors import InputError
from trl_vlm_halluc.models import saved
from trl_vlm_halluc.models.adapters import PeftConfigs
from trl_vlm_halluc.models.loading import load_policy, load_tensors
from trl_vlm_halluc.models.policy import Policy
from trl_vlm_halluc.models.unused import skipping_unused_libraries
from trl_vlm_halluc.objects import load_vocabulary
from trl_vlm_halluc.ppo import logs, run_folder, zero
from trl_vlm_halluc.ppo.actor_critic import ActorCritic
from trl_vlm_halluc.ppo.advantages import adapt_kl_coef
from trl_vlm_halluc.ppo.averaging import WeightAverage
from trl_vlm_halluc.ppo.config import VLMPPOConfig
from trl_vlm_halluc.ppo.flow import RolloutFlow
from trl_vlm_halluc.ppo.loss import policy_loss, value_loss
from trl_vlm_halluc.ppo.persistence import PersistentTrainer
from trl_vlm_halluc.ppo.questions import Quiz
from trl_vlm_halluc.ppo.rollout import Collector, Episodes, Experience, mini_batch
from trl_vlm_halluc.ppo.stopping import stop_labels
from trl_vlm_halluc.ppo.validation import greedy_metrics
from trl_vlm_halluc.rewards import FaithfulCaptionReward
from trl_vlm_halluc.rewards.base import Lesson
from trl_vlm_halluc.rollouts.episodes import Photos, Schedule
from trl_vlm_halluc.rollouts.sampling import batches
from trl_vlm_halluc.rollouts.scoring import RewardFunc, Scorer
from trl_vlm_halluc.storage import StrPath


class VLMPPOTrainer(PersistentTrainer):
    """Trains a soft prompt, LoRA or both with PPO. Policy, critic and reference share one frozen backbone.

    Args:
        model: A Hub id, a folder, an earlier run to train on from, or a loaded model, which is changed in place.
            The KL penalty is always against the base model.
        reward_funcs: One or more functions with TRL's signature. `FaithfulCaptionReward()` by default.
        args: The settings.
        train_dataset: Photos in an `image` column, with the columns that the rewards read, and optionally `prompt`.
        eval_dataset: The same, or a dict of such. Evaluation captions it greedily.
        processing_class: The processor of a loaded `model`.
        callbacks: As in `Trainer`.
        optimizers: As in `Trainer`.
        peft_config: A `PromptTuningConfig`, a `LoraConfig` or a list of both, in place of the adapter in `args`.
    """

    _name = "VLMPPO"
    _tag_names: ClassVar[list[str]] = ["trl", "ppo"]
    loss_is_scaled_for_ga = True  # `compute_loss` divides by the tokens of the whole step

    @skipping_unused_libraries()
    def __init__(
        self,
        model: StrPath | PreTrainedModel | Policy,
        reward_funcs: RewardFunc | Sequence[RewardFunc] | None = None,
        args: VLMPPOConfig | None = None,
        train_dataset: Dataset | None = None,
        eval_dataset: Dataset | dict[str, Dataset] | None = None,
        processing_class: Any = None,
        callbacks: list[TrainerCallback] | None = None,
        optimizers: tuple[Any, Any] = (None, None),
        peft_config: PeftConfigs | None = None,
    ) -> None:
        args = args or VLMPPOConfig("run")
        self.scorer = Scorer(FaithfulCaptionReward() if reward_funcs is None else reward_funcs, args.reward_weights)
        self.vocabulary = load_vocabulary(self.scorer.vocabulary)
        self.photos = self._checked(train_dataset, "train_dataset")
        self.schedule = Schedule(
            self.photos, args.instructions, args.seed if args.data_seed is None else args.data_seed
        )
        self.eval_photos = {}
        for name, dataset in (eval_dataset if isinstance(eval_dataset, dict) else {"": eval_dataset}).items():
            if dataset is not None:
                self.eval_photos[name] = self._checked(dataset, "eval_dataset")

        self._sources = [model] if isinstance(model, str | os.PathLike) else []
        self.scorer.prepare()
        set_seed(args.seed)  # before the adapter is initialised
        actor_critic = _actor_critic(model, processing_class, peft_config, args)
        self.policy = actor_critic.policy
        self._check_prompts_fit(args)
        self.flow = RolloutFlow(len(self.photos))
        self.average = WeightAverage(self.policy.adapter_parameters(), args.weight_averaging)
        super().__init__(
            model=actor_critic,
            args=args,
            train_dataset=train_dataset,
            eval_dataset=eval_dataset,
            callbacks=[self.average, *(callbacks or []), self.flow],
            optimizers=optimizers,
        )
        zero.load_models_whole()
        weights = args.lesson_weights(self.scorer.lessons)
        self.stop_weight = weights[Lesson.STOPPING]
        self.quiz = Quiz(self.photos, self.vocabulary, self.policy, weights[Lesson.ANSWERING], args.seed)
        self.collector = Collector(actor_critic, self.schedule, self.scorer, self.quiz, args, self._total)
        self.kl_coef = args.kl_coef
        self.episodes: Episodes | None = None
        self.rollout_metrics = {}
        self.update_series: dict[str, list[float]] = defaultdict(list)

    def _checked(self, dataset: Dataset | None, role: str) -> Photos:
        photos = Photos(dataset, role)
        self.scorer.check_columns(photos.dataset.column_names)
        return photos

    def _check_prompts_fit(self, args: VLMPPOConfig) -> None:
        for photos in (self.photos, *self.eval_photos.values()):
            photo = self.policy.encode(photos.image(photos.largest))
            for instruction in {*filter(None, photos.prompts), *args.instructions}:
                prompt = self.policy.prompt(photo, instruction)
                self.policy.check_fits(prompt, args.response_length, f"image {photos.ids[photos.largest]}")

    def _total(self, tensor: Tensor) -> Tensor:
        return self.accelerator.reduce(tensor, "sum")

    def _send_telemetry(self) -> None:
        """TRL's base class reports usage to the Hub. This trainer does not."""

    # The algorithm

    def get_batch_samples(self, epoch_iterator: Iterator[Any], num_batches: int, device: Any) -> tuple[list, Tensor]:
        """The micro-batches of the next step, from a new rollout when one is due, and that step's token count."""
        rollout, steps_done = divmod(self.state.global_step, self.args.steps_per_rollout)
        if not steps_done or self.episodes is None:
            with zero.unsharded(self.model_wrapped):
                self.episodes = self.collector.episodes(rollout)
                if not steps_done:  # otherwise the checkpoint brought the rollout
                    self._collect(self.episodes, rollout)
        rows = mini_batch(self.episodes, self.state.global_step, self.args)
        micro_batches = [{"rows": rows[part]} for part in batches(len(rows), self.args.per_device_train_batch_size)]
        # Gradients are averaged over the processes, so each divides by their mean number of tokens.
        return micro_batches, self._total(self.experience.mask[rows].sum()) / self.args.world_size

    def _collect(self, episodes: Episodes, rollout: int) -> None:
        args = self.args
        self.experience, outcome = self.collector.collect(episodes, self.kl_coef, self.state)
        self.rollout_metrics = logs.rollout_metrics(episodes.examples, outcome, self.kl_coef, self.vocabulary)
        kl = self.rollout_metrics["objective/kl_per_token"]
        self.kl_coef = adapt_kl_coef(self.kl_coef, kl, args.kl_target, args.batch_size, args.kl_horizon)
        if args.num_sample_generations and self.is_world_process_zero():
            every = max(self.state.max_steps // args.steps_per_rollout // args.num_sample_generations, 1)
            if rollout % every == 0:
                episode = (rollout + 1) * args.batch_size
                logs.log_samples(episodes.examples, outcome, episode, Path(args.output_dir), not args.disable_tqdm)

    def compute_loss(
        self, model: Any, inputs: Any, return_outputs: bool = False, num_items_in_batch: Any = 1
    ) -> Tensor:
        assert self.episodes is not None
        rows, args = inputs["rows"], self.args
        mask = self.experience.mask[rows]
        old = Experience(**{name: tensor[rows][mask] for name, tensor in vars(self.experience).items()})  # [N, ...]
        responses = [response.tolist() for response in old.tokens.split(mask.sum(1).tolist())]
        prompts = [self.episodes.prompts[row] for row in rows]
        questions = [question for row in rows for question in self.episodes.questions[row]]
        stops = stop_labels(self.policy, responses) if self.stop_weight else {}

        log_probs, entropy, values, answered, stopped = model(prompts, responses, old.states, questions, stops)
        pg_loss, pg_clipped = policy_loss(log_probs, old.log_probs, old.advantages, args.cliprange)
        vf_loss, vf_clipped = value_loss(values, old.values, old.returns, args.cliprange_value)

        log_ratio = log_probs.detach() - old.log_probs
        for name, value in {
            "policy/approxkl_avg": 0.5 * log_ratio.square(),
            "policy/clipfrac_avg": pg_clipped,
            "policy/entropy_avg": entropy,
            "loss/policy_avg": pg_loss,
            "loss/value_avg": vf_loss.sum(-1),
            "val/clipfrac_avg": vf_clipped,
            "val/ratio": log_ratio.exp(),
        }.items():
            self.update_series[name].append(value.detach().float().mean().item())
        self.update_series["loss/question_avg"] += answered.detach().neg().tolist()
        self.update_series["loss/stop_avg"] += stopped.detach().neg().tolist()
        lessons = self.quiz.weight * answered.sum() + self.stop_weight * stopped.sum()
        return (pg_loss.sum() + args.vf_coef * vf_loss.sum() - lessons) / num_items_in_batch

    def create_optimizer(self, model: Any = None) -> Any:
        if self.optimizer is None:
            adapter = self.policy.adapter_parameters()
            soft_prompt = [adapter.pop("soft_prompt.weight")] if self.policy.soft_prompt else []
            groups: list[dict[str, Any]] = [
                {"params": list(adapter.values()), "lr": self.args.learning_rate},
                {"params": soft_prompt, "lr": self.args.soft_prompt_learning_rate},
                {"params": list(self.model.critic.parameters()), "lr": self.args.critic_learning_rate},
            ]
            optimizer, kwargs = self.get_optimizer_cls_and_kwargs(self.args, self.model)
            groups = [{**group, "weight_decay": self.args.weight_decay} for group in groups if group["params"]]
            self.optimizer: Any = optimizer(groups, **kwargs)
        return self.optimizer

    # Trainer's loop

    def get_train_dataloader(self) -> Any:
        """`Trainer` only counts on this: the batches come from `get_batch_samples`."""
        steps = self.args.total_steps(len(self.photos))
        return torch.utils.data.DataLoader(range(steps * self.args.gradient_accumulation_steps))  # type: ignore[arg-type]

    def _prepare_for_training(self, *args: Any, **kwargs: Any) -> Any:
        if self.is_deepspeed_enabled:  # it sends weights as flat bytes, which our column-major ones are not
            for parameter in self.model.parameters():
                parameter.data = parameter.data.contiguous()
        prepared = super()._prepare_for_training(*args, **kwargs)
        zero.gather_with(self.model, self.policy.family.output_layer.weight)
        return prepared

    def set_initial_training_values(self, args: VLMPPOConfig, dataloader: Any) -> tuple[int, ...]:
        steps = args.total_steps(len(self.photos))
        step_size = args.local_mini_batch_size * args.world_size
        return 1, steps, len(self.photos), self._episodes(steps), step_size, len(dataloader), steps

    @skipping_unused_libraries()
    def train(self, resume_from_checkpoint: StrPath | bool | None = None, **kwargs: Any) -> Any:
        """Train, and leave the finished model in `output_dir`. `True` resumes from the newest whole checkpoint."""
        folder = Path(self.args.output_dir)
        request = resume_from_checkpoint or self.args.resume_from_checkpoint
        checkpoint = run_folder.checkpoint_to_resume(request, folder) if request else None
        if checkpoint:
            self._load_progress(checkpoint)
        is_same_run = checkpoint.resolve().parent == folder.resolve() if checkpoint else request is True
        if not is_same_run:
            run_folder.protect_inputs(folder, self._sources)
            if not self.args.overwrite_output_dir:
                run_folder.check_free(folder)
            elif self.args.should_save:
                run_folder.clear(folder)
        self.accelerator.wait_for_everyone()

        self.episodes = None
        with self.flow.stopping_on_signals():
            output = super().train(checkpoint and str(checkpoint), **kwargs)
        self.save_model()
        self.save_state()
        self.save_metrics("train", {**output.metrics, "episodes": self._episodes(self.state.global_step)}, False)
        return output

    def log(self, logs_row: dict[str, float], start_time: float | None = None) -> None:
        if "loss" in logs_row and start_time is not None:
            episode = self._episodes(self.state.global_step)
            rate = (episode - self._episodes(self._initial_global_step)) / (time.time() - start_time)
            logs_row = {
                "episode": episode,
                **self.rollout_metrics,
                **logs.update_metrics(self.update_series),
                **logs_row,
            }
            logs_row |= {"eps": rate, "lr": logs_row["learning_rate"]}
            self.update_series.clear()
        super().log(logs_row, start_time)

    def evaluate(self, eval_dataset: Any = None, ignore_keys: Any = None, metric_key_prefix: str = "eval") -> Any:
        """Caption the photos greedily, and report the reward, CHAIR, recall, length and repetition."""
        if eval_dataset is None:
            sets = self.eval_photos
        else:
            named = eval_dataset if isinstance(eval_dataset, dict) else {"": eval_dataset}
            sets = {name: self._checked(dataset, "eval_dataset") for name, dataset in named.items()}
        if not sets:
            raise InputError("There is nothing to evaluate: give an eval_dataset.")
        metrics: dict[str, float] = {}
        for name, photos in sets.items():
            with zero.unsharded(self.model_wrapped), self.average.applied():
                values = greedy_metrics(self.policy, photos, self.scorer, self.vocabulary, self.args, self.state)
            metrics |= {"_".join(filter(None, [metric_key_prefix, name, key])): value for key, value in values.items()}
        self.log(metrics)
        self.control: Any = self.callback_handler.on_evaluate(self.args, self.state, self.control, metrics)
        return metrics


def _actor_critic(model: Any, processor: Any, peft_config: PeftConfigs | None, args: VLMPPOConfig) -> ActorCritic:
    is_named = isinstance(model, str | os.PathLike)
    if is_named:
        if processor is not None:
            raise InputError("processing_class goes with a loaded model. A model given by name brings its own.")
        policy = load_policy(model, args.image_splitting, args.device, args.load_in_4bit, **args.model_kwargs)
    elif isinstance(model, Policy):
        policy = model
    elif isinstance(model, PreTrainedModel):
        processor = copy.deepcopy(processor) or AutoProcessor.from_pretrained(model.name_or_path)
        policy = Policy(model.to(args.device), processor, bool(args.image_splitting))
    else:
        raise InputError(f"model must be a name, a folder or a transformers model, not a {type(model).__name__}.")

    policy.features.max_bytes = int(args.feature_cache_gb * 1e9)
    if peft_config is not None or not policy.has_adapter:
        blocks = policy.family.text_model.config.num_hidden_layers
        is_default = peft_config is None and args.num_virtual_tokens == VLMPPOConfig.num_virtual_tokens
        policy.add_adapters(args.peft_configs(blocks) if peft_config is None else peft_config, is_default)
    actor_critic = ActorCritic(policy, args.temperature)
    if is_named and saved.find_file(model, run_folder.CRITIC_FILE):
        load_tensors(dict(actor_critic.critic.named_parameters()), model, run_folder.CRITIC_FILE)
    return actor_critic
