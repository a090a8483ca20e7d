"""A trained router: it chooses a visual prompt for a picture, and saves, loads and pushes like a model."""

import json
import logging
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from huggingface_hub import CommitOperationAdd, HfApi
from safetensors.torch import save

from trl_vlm_halluc.bbvpe.card import router_card
from trl_vlm_halluc.bbvpe.encoder import Encoder
from trl_vlm_halluc.bbvpe.fitting import Scorer
from trl_vlm_halluc.bbvpe.scores import public_settings
from trl_vlm_halluc.bbvpe.settings import LocaliserConfig
from trl_vlm_halluc.bbvpe.visual_prompts import NONE, VISUAL_PROMPTS, Pool, PoolSource, load_pool
from trl_vlm_halluc.errors import InputError, listed
from trl_vlm_halluc.models import saved
from trl_vlm_halluc.models.features import fingerprint
from trl_vlm_halluc.models.loading import read_tensors
from trl_vlm_halluc.publishing import public_name, public_photos
from trl_vlm_halluc.storage import Output, StrPath
from trl_vlm_halluc.vision import ImageSource

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
CONFIG_FILE, WEIGHTS_FILE = "router_config.json", "router.safetensors"
FILES = (WEIGHTS_FILE, saved.TRAINING_IMAGES_FILE, "README.md", CONFIG_FILE)  # the last makes a folder a router


class Router:
    """Get one from `train_router` or `Router.from_pretrained`. `description` is its `router_config.json`."""

    def __init__(
        self,
        description: dict[str, Any],
        scorer: Scorer,
        trained_on: list[dict[str, Any]],
        custom_prompts: PoolSource = None,
    ) -> None:
        self.description, self.scorer, self.trained_on = description, scorer, trained_on
        self.prompts: list[str] = description["visual_prompts"]
        self.localiser = LocaliserConfig(**description["localiser"])
        self.draws: bool = description["draws"]
        self._known = VISUAL_PROMPTS | load_pool(custom_prompts)

    @classmethod
    def from_pretrained(cls, source: Router | StrPath, custom_prompts: PoolSource = None) -> Router | Self:
        """From a folder or a Hub id. It stores only the names of your own prompts, so that loading runs no code."""
        if isinstance(source, Router):
            return source
        description = saved.read_json(source, CONFIG_FILE)
        if description is None:
            raise InputError(f"{source} is not a router: it is no folder or Hub id with a {CONFIG_FILE}.")
        saved.check_format(description, FORMAT_VERSION, source)
        weights = read_tensors(source, WEIGHTS_FILE)
        try:
            hidden_size, prompts = description["training"]["hidden_size"], description["visual_prompts"]
            scorer = Scorer(len(weights["mean"]), hidden_size, len(prompts))
            scorer.load_state_dict(weights)
            router = cls(
                description, scorer.eval().requires_grad_(False), saved.training_images(source), custom_prompts
            )
        except (KeyError, TypeError, RuntimeError) as error:
            raise InputError(f"The files of the router {source} are damaged or do not match: {error}") from error
        if not router.draws:
            logger.warning(router.verdict)
        return router

    @cached_property
    def encoder(self) -> Encoder:
        return Encoder(self.description["training"]["encoder"])

    @property
    def pool(self) -> Pool:
        if unknown := [name for name in self.prompts if name not in self._known]:
            raise InputError(
                f"This router uses visual prompts that are not built in: {listed(unknown)}. Give them again, as "
                "--custom_prompts module.function."
            )
        return {name: self._known[name] for name in self.prompts}

    @property
    def best_fixed(self) -> str:
        """The visual prompt, other than none, that did best on the training pictures."""
        return max(self.prompts[1:], key=self.description["mean_scores"].__getitem__)

    @property
    def verdict(self) -> str:
        value, low, high = (100 * self.description["validation_gain"][key] for key in ("value", "low", "high"))
        gain = f"{value:+.1f} points (95% interval {low:+.1f} to {high:+.1f})"
        if low > 0:
            return f"On validation pictures the router beat no prompt by {gain}."
        outcome = "It draws all the same, as it was told to." if self.draws else "It draws nothing."
        return f"On validation pictures the router did not beat no prompt: {gain}. {outcome}"

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.scorer.state_dict().values(), self.description, self.draws)

    def preferred(self, image: ImageSource) -> str:
        """The prompt that the MLP scores highest, whether or not it has earned trust."""
        return self.prompts[int(self.scorer(self.encoder(image)).argmax())]

    def choose(self, image: ImageSource) -> str:
        return self.preferred(image) if self.draws else NONE

    def save_pretrained(self, folder: StrPath, *, overwrite: bool = False) -> None:
        output = Output(folder, "Router.save_pretrained", files=FILES, overwrite=overwrite)
        self.save(output.claim({"router": self.fingerprint}))

    def save(self, output: Output) -> None:
        """As `save_pretrained`, to a folder that was claimed before the training."""
        name = Path(output.path or "").absolute().name
        with output.writing() as staged:
            for file, content in self._files(name, self.description, self.trained_on).items():
                (staged / file).write_bytes(content)

    def push_to_hub(self, repo_id: str, private: bool | None = None, token: str | None = None) -> Any:
        """Upload the router and its card, with no local path and no file name of a photo."""
        api = HfApi(token=token)
        repo_id = api.create_repo(repo_id, private=private, exist_ok=True).repo_id
        files = self._files(repo_id, self._public_description(), public_photos(self.trained_on))
        operations = [CommitOperationAdd(name, content) for name, content in files.items()]
        return api.create_commit(repo_id, operations, commit_message="Upload the router")

    def _public_description(self) -> dict[str, Any]:
        training = self.description["training"]
        return public_settings(self.description) | {
            "training": training | {"encoder": public_name(training["encoder"])}
        }

    def _files(self, location: str, description: dict[str, Any], photos: list[dict[str, Any]]) -> dict[str, bytes]:
        contents = (
            save(self.scorer.state_dict()),
            json.dumps(photos).encode(),
            router_card(location, description, self.verdict).encode(),
            (json.dumps(description, indent=2) + "\n").encode(),
        )
        return dict(zip(FILES, contents, strict=True))
