"""A frozen vision-language model with its adapters. With them switched off, it is the reference."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import batched
from typing import Any, Self

import torch
import transformers
from peft import LoraConfig
from peft.tuners.tuners_utils import BaseTunerLayer
from torch import Tensor, nn
from transformers.modeling_layers import GradientCheckpointingLayer

from trl_vlm_halluc.errors import InputError
from trl_vlm_halluc.kernels import speed_up_linear_layers
from trl_vlm_halluc.models.adapters import PeftConfigs, SoftPrompt, add_lora, split_peft_configs
from trl_vlm_halluc.models.batches import Batches
from trl_vlm_halluc.models.dialogue import Instruction
from trl_vlm_halluc.models.families import Family, family_for
from trl_vlm_halluc.models.features import FeatureCache, fingerprint
from trl_vlm_halluc.models.generation import Completion, Sampling, decode
from trl_vlm_halluc.models.packing import Prompt
from trl_vlm_halluc.models.peft_folders import PeftAdapter
from trl_vlm_halluc.prompts import MAX_CAPTION_TOKENS
from trl_vlm_halluc.vision import image_digest

Photo = tuple[str, dict[str, Any]]  # a picture's digest and features
BATCH_SIZE = 64  # rows, where memory allows
SHORT_REPLY = 16  # tokens; "Yes, there is a dining table in the image." fits
logger = logging.getLogger(__name__)


class Policy(nn.Module):
    """Takes over `backbone` and `processor`: it freezes the one and adds adapters to both. See `load_policy`."""

    def __init__(
        self,
        backbone: Any,
        processor: Any,
        image_splitting: bool = False,
        max_image_tokens: int | None = None,
        packed: bool = True,
    ) -> None:
        super().__init__()
        self.backbone = backbone.requires_grad_(False)
        self.processor = processor
        self.family = family = family_for(backbone.config, packed)(
            backbone, processor, image_splitting, max_image_tokens
        )
        self.soft_prompt: SoftPrompt | None = None
        self.lora_config: LoraConfig | None = None
        self.origin: PeftAdapter | None = None  # a PEFT adapter, if part of one is merged into the backbone
        self.revision: str | None = None  # of the base model on the Hub
        self.trained_on: list[dict[str, Any]] = []  # the `image_id` and `digest` of each training photo

        encoder_key, self.backbone_fingerprint, self.weights_fingerprint = _fingerprints(family)
        self.features = FeatureCache(encoder_key)

        speed_up_linear_layers(backbone)
        self.decoder, self.head = family.decoder_and_head(self._embed)
        self.batches = Batches(family)
        self.eval()

    def train(self, mode: bool = True) -> Self:
        """Dropout stays off, or scoring would disagree with sampling. Only activation checkpointing is told."""
        super().train(False)
        for module in self.family.text_model.modules():
            if isinstance(module, GradientCheckpointingLayer):
                module.training = mode
            elif hasattr(module, "quant_state"):
                module.training = True  # or bitsandbytes repacks it for a CPU kernel that has no backward pass
        return self

    def add_adapters(self, peft_config: PeftConfigs, soft_prompt_optional: bool = False) -> None:
        """With `soft_prompt_optional`, a model that cannot have one gets LoRA alone, and is not refused."""
        if self.has_adapter:
            raise InputError("This model already has an adapter. Leave out peft_config to train on from it.")
        prompt_config, lora_config = split_peft_configs(peft_config)
        if prompt_config and lora_config and soft_prompt_optional and (obstacle := self.family.soft_prompt_obstacle):
            logger.info("Training LoRA alone. This model cannot have a soft prompt: %s.", obstacle)
            prompt_config = None
        if lora_config:
            add_lora(self.family, lora_config)
            self.lora_config = lora_config
        if prompt_config:
            self.soft_prompt = SoftPrompt.from_config(prompt_config, self.family)
        self.eval()

    @property
    def has_adapter(self) -> bool:
        return self.soft_prompt is not None or self.lora_config is not None

    @property
    def is_4bit(self) -> bool:
        return getattr(self.backbone, "is_loaded_in_4bit", False)

    def adapter_parameters(self) -> dict[str, nn.Parameter]:
        return {
            name: parameter
            for name, parameter in self.named_parameters()
            if name.startswith("soft_prompt.") or ".lora_" in name
        }

    @property
    def fingerprint(self) -> str:
        """Changes with the weights, the adapter and the preprocessing."""
        scalings = [layer.scaling for layer in self._lora_layers()]
        return fingerprint(self.adapter_parameters().values(), self.backbone_fingerprint, scalings)

    def _lora_layers(self) -> list[Any]:
        return [module for module in self.backbone.modules() if isinstance(module, BaseTunerLayer)]

    @contextmanager
    def lora_disabled(self) -> Iterator[None]:
        layers = self._lora_layers()
        for layer in layers:
            layer.enable_adapters(False)
        try:
            yield
        finally:
            for layer in layers:
                layer.enable_adapters(True)

    def _embed(self, ids: Tensor, table: Callable[[Tensor], Tensor] | None = None) -> Tensor:
        table = table or self.family.text_model.get_input_embeddings()
        return table(ids) if self.soft_prompt is None else self.soft_prompt(ids, table)

    @torch.no_grad()
    def encode(self, image: Any) -> Photo:
        """`image` is anything that `open_image` takes."""
        digest = image_digest(image)
        return digest, self.family.photo(digest, image, self.features)

    def prompt(self, photo: Photo, instruction: Instruction, with_soft_prompt: bool = True) -> Prompt:
        """`instruction` is a text, or chat messages that end with the user's."""
        soft_prompt = self.soft_prompt.text if self.soft_prompt and with_soft_prompt else ""
        return self.family.prompt(*photo, instruction, soft_prompt)

    def check_fits(self, prompt: Prompt, max_new_tokens: int, photo: str = "the photo") -> None:
        """Nothing is ever truncated: that could cut image tokens."""
        if len(prompt.ids) + max_new_tokens > self.family.context_length:
            image_tokens = prompt.ids.count(self.family.image_token_id)
            raise InputError(
                f"The prompt is too long: its {len(prompt.ids)} tokens ({image_tokens} for {photo}) and "
                f"{max_new_tokens} for the reply do not fit in the model's context of {self.family.context_length}."
            )

    def text(self, token_ids: Sequence[int]) -> str:
        return self.family.tokenizer.decode(token_ids, skip_special_tokens=True)

    @torch.no_grad()
    def complete(
        self,
        prompts: Sequence[Prompt],
        max_new_tokens: int,
        sampling: Sampling | None = None,
        on_step: Callable[[float], None] | None = None,
        fit_memory: bool = True,
    ) -> list[Completion]:
        """Complete prompts as one batch. It is cut if memory runs out or, with `fit_memory`, looks too small."""
        if max_new_tokens < 1:
            raise InputError(f"The token limit must be 1 or more, not {max_new_tokens}.")
        self.check_fits(max(prompts, key=lambda prompt: len(prompt.ids)), max_new_tokens)
        eos_ids = self.family.eos_ids

        def decoded(part: slice) -> list[tuple[list[int], list[float]]]:
            own = sampling and sampling[part]
            done, share = part.start / len(prompts), len(prompts[part]) / len(prompts)
            report = on_step and (lambda step: on_step(done * max_new_tokens + share * step))
            decoding = self.decoder.start(prompts[part], max_new_tokens)
            return decode(decoding, self.head, eos_ids, max_new_tokens, own, report)

        rows = self.batches.run(decoded, prompts, max_new_tokens, self.decoder.shares_prefixes, fit_memory)
        completions = []
        for ids, log_probs in rows:
            truncated = ids[-1] not in eos_ids
            text = self.text(ids if truncated else ids[:-1]).strip()
            completions.append(Completion(text, ids, truncated, log_probs if sampling else None))
        return completions

    def generate(
        self,
        images: Sequence[Any],
        prompts: Sequence[Instruction],
        max_new_tokens: int = MAX_CAPTION_TOKENS,
        batch_size: int | None = None,
        progress: Callable[[float], None] = lambda share: None,
        sampling: Sampling | None = None,
    ) -> list[Completion]:
        """A reply to each (image, prompt) pair, greedy by default. Neighbours with the same picture share its prefix.

        By default a batch has as many rows as the free memory holds, up to 64.
        `progress` is told roughly what share of the work is done, after each picture and each token.
        """
        if batch_size is not None and batch_size < 1:
            raise InputError(f"batch_size must be 1 or more, not {batch_size}.")
        pairs = list(zip(images, prompts, strict=True))
        has_questions = not sampling and len({id(image) for image, _ in pairs}) < len(pairs)
        if not has_questions or len(pairs) <= (batch_size or BATCH_SIZE) or max_new_tokens <= SHORT_REPLY:
            return self._in_batches(pairs, max_new_tokens, batch_size, progress, sampling)
        # Among questions, each batch would decode its few captions nearly alone. Find the long replies, and pool them.
        completions = self._in_batches(pairs, SHORT_REPLY, batch_size, lambda share: progress(0.6 * share))
        long = [row for row, completion in enumerate(completions) if completion.truncated]
        redone = self._in_batches(
            [pairs[row] for row in long], max_new_tokens, batch_size, lambda share: progress(0.6 + 0.4 * share)
        )
        for row, completion in zip(long, redone, strict=True):
            completions[row] = completion
        return completions

    def _in_batches(
        self,
        pairs: list[tuple[Any, Instruction]],
        max_new_tokens: int,
        batch_size: int | None,
        progress: Callable[[float], None],
        sampling: Sampling | None = None,
    ) -> list[Completion]:
        completions: list[Completion] = []

        def report(share: float) -> None:  # of the current batch, whose pictures take about as long as its tokens
            progress((len(completions) + share * len(batch)) / len(pairs))

        for batch in batched(pairs, batch_size or BATCH_SIZE, strict=False):
            images = {id(image): image for image, _ in batch}
            prompts: dict[int, Prompt] = {}
            for done, image in enumerate(images.values(), 1):
                photo = self.encode(image)
                prompts |= {row: self.prompt(photo, text) for row, (own, text) in enumerate(batch) if own is image}
                report(done / len(images) / 2)
            completions += self.complete(
                [prompts[row] for row in range(len(batch))],
                max_new_tokens,
                sampling and sampling[len(completions) : len(completions) + len(batch)],
                on_step=lambda step: report(0.5 + step / max_new_tokens / 2),
                fit_memory=batch_size is None,
            )
        return completions


def _fingerprints(family: Family) -> tuple[str, str, str]:
    """Hashes of what decides a photo's features, of what decides a reply, and of the weights alone.

    The first two are keys of caches, and change with the version of transformers. The last outlives an upgrade, which
    may also rename or reorder the weights.
    """
    hashes = []

    def noted(parameters: Iterator[Tensor]) -> Iterator[Tensor]:  # so that each leaves an accelerator only once
        for parameter in parameters:
            values = parameter.detach().cpu()
            hashes.append(fingerprint([values]))
            yield values

    backbone, processor = family.model, family.processor
    language = {*family.text_model.parameters(), *family.output_layer.parameters()}
    encoder_key = fingerprint(
        noted(parameter for parameter in backbone.parameters() if parameter not in language),
        transformers.__version__,
        processor.to_json_string(),
        family.encoder_settings,
    )
    reply_key = fingerprint(
        noted(parameter for parameter in backbone.parameters() if parameter in language),
        encoder_key,
        getattr(processor, "chat_template", None),
    )
    return encoder_key, reply_key, fingerprint([], sorted(hashes))
