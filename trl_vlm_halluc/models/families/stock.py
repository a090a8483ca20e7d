"""Any model that `AutoModelForImageTextToText` loads, through its own processor and forward pass."""

import copy
import inspect
import re
from collections.abc import Callable
from functools import cached_property
from typing import Any

import torch
from PIL import Image
from torch import Tensor, nn
from transformers import GenerationMixin
from transformers.modeling_layers import GradientCheckpointingLayer

from trl_vlm_halluc.errors import InputError
from trl_vlm_halluc.models.dialogue import Instruction, dialogue, plain_text
from trl_vlm_halluc.models.families.base import Embed, Family
from trl_vlm_halluc.models.features import FeatureCache, Features
from trl_vlm_halluc.models.head import MeasuredHead, TokenHead
from trl_vlm_halluc.models.padded import PaddedDecoder
from trl_vlm_halluc.models.padding import PaddedPrompt, flattened
from trl_vlm_halluc.vision import open_image

# What other architectures call Llama's layers.
OTHER_NAMES = {
    "q_proj": ("query", "q", "qkv_proj", "query_key_value", "q_b_proj"),
    "k_proj": ("key", "k"),
    "v_proj": ("value", "v", "kv_b_proj"),
    "o_proj": ("out_proj", "o"),
    "gate_proj": ("w1", "wi_0", "gate_up_proj"),
    "up_proj": ("w3", "wi_1", "fc1"),
    "down_proj": ("w2", "wo", "fc2"),
}
_NOT_TRAINED = re.compile(r"\.(indexer|image_encoder|vision_model|visual_projection)\.")
_PLACEHOLDER = re.compile(r"((image|video|audio|vision)(_start|_end)?|[be]o[ia])_token_(id|index)")


class StockFamily(Family):
    model_types = ()
    text_model_name = "(language_model|text_model|decoder)"

    def __init__(self, model: Any, *args: Any) -> None:
        super().__init__(model, *args)
        if not isinstance(self.output_layer, nn.Linear) or not model.can_generate():
            raise InputError(f"Models of type '{model.config.model_type}' are not supported: they write no text.")
        names = {name.rpartition(".")[2] for name in self.lora_layers}
        for name, others in OTHER_NAMES.items():
            if name not in names:
                self.layer_names[name] = next(filter(names.__contains__, others), name)
        for layer in self.text_model.modules():  # they are told that they train, for activation checkpointing's sake
            if isinstance(layer, GradientCheckpointingLayer):
                vars(layer).update({k: 0.0 for k, v in vars(layer).items() if "drop" in k and isinstance(v, float)})

    def decoder_and_head(self, embed: Embed) -> tuple[PaddedDecoder, TokenHead]:
        head = MeasuredHead(self.output_layer, self.banned_ids)
        return PaddedDecoder(self, embed, head), head

    @property
    def lora_layers(self) -> dict[str, nn.Module]:
        """Not a vision tower that stands inside the language model, nor a layer that only picks tokens to attend to."""
        return {name: layer for name, layer in super().lora_layers.items() if not _NOT_TRAINED.search(name)}

    @property
    def encoder_settings(self) -> str:
        return self.model.config.to_json_string()

    @property
    def image_token_id(self) -> int:
        return getattr(self.model.config, "image_token_id", -1)

    @property
    def placeholder_ids(self) -> list[int]:
        named = [value for name, value in vars(self.model.config).items() if _PLACEHOLDER.fullmatch(name)]
        ids = {*named, *self.processor.image_token_ids, *self.processor.video_token_ids}
        return sorted(token for token in ids - set(self.eos_ids) if isinstance(token, int) and token >= 0)

    @property
    def eos_ids(self) -> list[int]:
        return super().eos_ids or [self.tokenizer.sep_token_id]  # as on BERT's vocabulary

    @property
    def is_plain_decoder(self) -> bool:
        """Whether its `generate` hands the prompt's ids to its `forward`, with no work of its own on them before."""
        return type(self.model).generate is GenerationMixin.generate and not self.model.config.is_encoder_decoder

    @property
    def soft_prompt_obstacle(self) -> str | None:
        if not self.is_plain_decoder or not self.processor.chat_template:
            return "its language model does not read the prompt as a chat"
        tables = [module for module in self.text_model.modules() if isinstance(module, nn.Embedding)]
        if tables != [self.text_model.get_input_embeddings()] or any(tables[0].children()):
            return "a token is more to it than one row of one embedding"
        return None

    @cached_property
    def encoder_arguments(self) -> set[str]:
        """Those of the vision tower, if the model takes its output in place of pixels."""
        encoder = getattr(self.model.base_model, "get_image_features", None)
        if encoder and self.is_plain_decoder and "mm_encoder_outputs" in _arguments(self.model.forward):
            return _arguments(encoder)
        return set()

    def photo(self, digest: str, source: Any, cache: FeatureCache) -> dict[str, Any]:
        """The picture stays, since only the processor knows how to lay out a prompt with it."""
        image, processor = open_image(source), _for_one_picture(self.processor)
        encoded = self.encoder_arguments and cache.get(digest, lambda: self._encode(image, processor))
        return {"image": image, "processor": processor, "encoded": encoded or {}}

    def _encode(self, image: Image.Image, processor: Any) -> Features:
        inputs = self._inputs(image, processor, "", "").to(self.model.device, self.model.dtype)
        own = {name: value for name, value in inputs.items() if name in self.encoder_arguments}
        return flattened(self.model.base_model.get_image_features(**own, return_dict=True))

    def prompt(self, digest: str, features: dict[str, Any], instruction: Instruction, soft_prompt: str) -> PaddedPrompt:
        inputs = dict(self._inputs(features["image"], features["processor"], instruction, soft_prompt))
        inputs.pop("labels", None)
        for name in self.encoder_arguments:
            if "grid" not in name:  # the picture's shape also decides its tokens' positions
                inputs.pop(name, None)
        ids = inputs.get("input_ids", inputs.get("decoder_input_ids", torch.empty(1, 0)))[0].tolist()
        return PaddedPrompt(digest, ids, inputs=inputs, encoded=features["encoded"])

    def _inputs(self, image: Image.Image, processor: Any, instruction: Instruction, soft_prompt: str) -> Any:
        messages = dialogue(instruction, soft_prompt)
        for token in map(str, processor.all_special_multimodal_tokens):
            if token in messages.text:
                raise InputError(f"Leave {token} out of the prompt: the photo is added for you.")
        if not processor.chat_template:
            text = plain_text(instruction, self.model.config.model_type)
            marker = processor.image_token if self.model.config.model_type == "paligemma" else ""  # others add theirs
            return processor(images=[image], text=[marker + text], return_tensors="pt")
        for message in messages:
            if message["content"][0]["type"] == "image":
                message["content"][0]["image"] = image
        return processor.apply_chat_template(
            list(messages), add_generation_prompt=True, tokenize=True, return_dict=True, return_tensors="pt"
        )


def _arguments(function: Callable[..., Tensor]) -> set[str]:
    return set(inspect.signature(function).parameters)


def _for_one_picture(processor: Any) -> Any:
    """A copy that resizes and normalises its picture once, however many prompts it lays out."""
    preprocess, done = processor.image_processor.preprocess, {}

    def once(images: Any, *args: Any, **kwargs: Any) -> Any:
        if (key := repr((args, kwargs))) not in done:
            done[key] = preprocess(images, *args, **kwargs)
        return copy.copy(done[key])

    processor = copy.copy(processor)
    processor.image_processor = copy.copy(processor.image_processor)
    processor.image_processor.preprocess = once
    return processor
