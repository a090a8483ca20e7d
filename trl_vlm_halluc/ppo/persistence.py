"""How `VLMPPOTrainer` saves, resumes and uploads: adapters only, atomically, and nothing private."""

import json
import shutil
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import HfApi
from transformers.trainer import SCHEDULER_NAME
from transformers.trainer_utils import rotate_checkpoints

from trl_vlm_halluc.errors import InputError
from trl_vlm_halluc.models import saved
from trl_vlm_halluc.models.loading import load_tensors, read_tensors, save_policy, save_tensors
from trl_vlm_halluc.models.policy import Policy
from trl_vlm_halluc.ppo import card, hub, run_folder, zero
from trl_vlm_halluc.ppo.actor_critic import ActorCritic
from trl_vlm_halluc.ppo.averaging import WeightAverage
from trl_vlm_halluc.ppo.config import VLMPPOConfig
from trl_vlm_halluc.ppo.rollout import Experience
from trl_vlm_halluc.ppo.trl_base import BaseTrainer
from trl_vlm_halluc.publishing import public_name
from trl_vlm_halluc.rollouts.episodes import Photos, Schedule
from trl_vlm_halluc.rollouts.scoring import Scorer
from trl_vlm_halluc.storage import write_text


class PersistentTrainer(BaseTrainer):
    """The half of the trainer that touches files. `VLMPPOTrainer` sets the attributes below."""

    args: VLMPPOConfig
    model: ActorCritic
    policy: Policy
    average: WeightAverage
    scorer: Scorer
    photos: Photos
    schedule: Schedule
    experience: Experience
    kl_coef: float
    rollout_metrics: dict[str, float]

    def save_model(self, output_dir: str | None = None, _internal_call: bool = False) -> None:
        folder = Path(output_dir or self.args.output_dir)
        if not _internal_call and not self.state.global_step and not self.args.overwrite_output_dir:
            run_folder.check_free(folder)
        self.policy.trained_on = self._photos_trained_on(self.state.global_step)
        with zero.gathered(self._trained_parameters()):
            if self.args.should_save:
                save_tensors(dict(self.model.critic.named_parameters()), folder / run_folder.CRITIC_FILE)
                save_policy(self.policy, folder, self.average.mean)
                write_text(folder / run_folder.RECIPE_FILE, json.dumps(self._recipe(), indent=2) + "\n")
        if self.args.push_to_hub and not _internal_call:
            self.push_to_hub("Model save")

    def _trained_parameters(self) -> list[torch.nn.Parameter]:
        return [parameter for parameter in self.model.parameters() if parameter.requires_grad]

    def _save_optimizer_and_scheduler(self, output_dir: str) -> None:
        if not self.is_deepspeed_enabled:
            return super()._save_optimizer_and_scheduler(output_dir)
        # `Trainer` leaves the frozen weights out only for a `PeftModel`.
        self.model_wrapped.save_checkpoint(output_dir, exclude_frozen_parameters=True)
        if self.args.should_save:
            torch.save(self.lr_scheduler.state_dict(), Path(output_dir) / SCHEDULER_NAME)

    def _recipe(self) -> dict[str, Any]:
        return card.recipe(self.args, self.scorer.funcs)

    def _photos_trained_on(self, steps: int) -> list[dict[str, Any]]:
        """Those of the adapter that this run started from, and those visited so far."""
        visits = min(-(-self._episodes(steps) // self.args.num_generations), len(self.photos))
        indices = sorted(self.schedule.photo_index(visit) for visit in range(visits))
        visited = [self.photos.records[index] for index in indices]
        return list({photo["digest"]: photo for photo in [*self.policy.trained_on, *visited]}.values())

    def _episodes(self, steps: int) -> int:
        return -(-steps // self.args.steps_per_rollout) * self.args.batch_size

    def _layout(self) -> dict[str, Any]:
        """What must stay the same for a step count to mean the same episodes."""
        names = ("world_size", "local_batch_size", "steps_per_rollout", "num_generations", "seed", "data_seed")
        return {
            **{name: getattr(self.args, name) for name in names},
            "base model weights": self.policy.weights_fingerprint,
            "image_splitting": self.policy.family.image_splitting,
            "photos": self.photos.fingerprint,
        }

    def _experience_file(self) -> str:
        return f"rollout_{self.args.process_index}.tensors"

    def _save_checkpoint(self, model: Any, trial: Any) -> None:
        folder = Path(self._get_output_dir(trial)) / f"checkpoint-{self.state.global_step}"
        # Older checkpoints go only once this one is whole.
        limit, self.args.save_total_limit = self.args.save_total_limit, None
        try:
            super()._save_checkpoint(model, trial)
            with zero.gathered(self._trained_parameters()):
                if self.args.should_save:
                    save_tensors(self.policy.adapter_parameters(), folder / run_folder.LAST_STEP_FILE)
            if self.state.global_step % self.args.steps_per_rollout:  # a run that stops inside a rollout
                save_tensors(vars(self.experience), folder / self._experience_file())
            self.accelerator.wait_for_everyone()
            if self.args.should_save:
                progress = {"kl_coef": self.kl_coef, "rollout_metrics": self.rollout_metrics, "layout": self._layout()}
                run_folder.seal(folder, progress)
        except (OSError, RuntimeError) as error:  # `torch.save` reports a full disk as a RuntimeError
            free = shutil.disk_usage(self.args.output_dir).free / 1e6
            raise OSError(
                f"{folder} could not be written ({error}). The disk has {free:.0f} MB free. Earlier checkpoints are "
                "intact: make room, and resume."
            ) from error
        finally:
            self.args.save_total_limit = limit
        if self.args.should_save:
            best = self.state.best_model_checkpoint
            rotate_checkpoints(folder.parent, limit, best_model_checkpoint=best)

    def _load_weights(self, folder: str, adapter_file: str) -> None:
        with zero.gathered(self._trained_parameters(), write=True):
            load_tensors(self.policy.adapter_parameters(), folder, adapter_file)
            load_tensors(dict(self.model.critic.named_parameters()), folder, run_folder.CRITIC_FILE)

    def _load_progress(self, checkpoint: Path) -> None:
        """All of a checkpoint that `Trainer` does not know about."""
        saved.read_policy_config(checkpoint)  # refuses a newer format
        manifest = run_folder.read_manifest(checkpoint)
        if changed := [name for name, value in self._layout().items() if manifest["layout"][name] != value]:
            raise InputError(
                f"Cannot resume: {checkpoint} had other {' and '.join(changed)}. Use the same as then, or start a new "
                "run with the checkpoint as its model."
            )
        self.kl_coef, self.rollout_metrics = manifest["kl_coef"], manifest["rollout_metrics"]
        self.policy.trained_on = saved.training_images(checkpoint)
        self.average.mean = read_tensors(checkpoint, saved.WEIGHTS_FILE)
        if self._experience_file() in manifest["files"]:
            tensors = read_tensors(checkpoint, self._experience_file())
            self.experience = Experience(**{name: value.to(self.args.device) for name, value in tensors.items()})

    def _load_from_checkpoint(self, resume_from_checkpoint: str, model: Any = None) -> None:
        self._load_weights(resume_from_checkpoint, run_folder.LAST_STEP_FILE)

    def _load_best_model(self) -> None:
        self._load_weights(self.state.best_model_checkpoint, saved.WEIGHTS_FILE)
        self.average.mean = {}

    def _card(self, base_model: str) -> str:
        location = self.hub_model_id or Path(self.args.output_dir).absolute().name
        return str(card.model_card(location, base_model, self._recipe(), self.state.log_history))

    def create_model_card(self, *args: Any, **kwargs: Any) -> None:
        if self.is_world_process_zero():
            text = self._card(public_name(self.policy.backbone.name_or_path))
            write_text(Path(self.args.output_dir) / "README.md", text)

    def _push_from_checkpoint(self, checkpoint_folder: str) -> None:
        """Checkpoints stay on this machine: they hold local paths."""

    def push_to_hub(
        self,
        commit_message: str | None = "End of training",
        blocking: bool = True,
        token: str | None = None,
        revision: str | None = None,
        private: bool | None = None,
        base_model: str | None = None,
        **kwargs: Any,
    ) -> Any:
        """Upload the adapter, the critic, the recipe and a model card. `base_model` is the Hub id of a local one."""
        token = token or self.args.hub_token
        if self.hub_model_id is None:
            self.init_hf_repo(token=token, private=private)
        self.save_model(_internal_call=True)
        if not self.is_world_process_zero():
            return None
        base_model = base_model or public_name(self.policy.backbone.name_or_path)
        return HfApi(token=token).create_commit(  # type: ignore[call-overload]
            self.hub_model_id,
            hub.public_files(Path(self.args.output_dir), base_model, self._card(base_model)),
            commit_message=commit_message,
            revision=revision or self.args.hub_revision,
            run_as_future=not blocking,
        )
