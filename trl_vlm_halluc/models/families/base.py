"""What the rest of the package needs from a model family, with the answers that most families share."""

import sys
from functools import lru_cache
from typing import Any

import torch
from PIL import Image
from torch import Tensor, nn

from trl_vlm_halluc.errors import InputError
from trl_vlm_halluc.models.features import Features
from trl_vlm_halluc.models.packing import Prompt


class Family:
    """A stock model and its processor. A subclass names its `model_types` and overrides what differs."""

    model_types: tuple[str, ...]
    text_model_name = "language_model"  # the attribute that holds it

    def __init__(self, model: Any, processor: Any, image_splitting: bool) -> None:
        self.model, self.processor, self.image_splitting = model, processor, image_splitting
        self.tokenizer = processor.tokenizer
        self.layer_names: dict[str, str] = {}  # for layers that it names otherwise than Llama does
        self._template_ids = lru_cache(maxsize=1024)(self._tokenize)

    @property
    def text_model(self) -> Any:
        """The language model, which gives hidden states. LoRA goes here and nowhere else."""
        return self.model.get_decoder()

    @property
    def output_layer(self) -> nn.Linear:
        return self.model.get_output_embeddings()

    @property
    def image_token_id(self) -> int:
        return self.model.config.image_token_id

    @property
    def placeholder_ids(self) -> list[int]:
        """Tokens that stand for pictures, and are never generated."""
        return [self.image_token_id]

    @property
    def generation_configs(self) -> list[Any]:
        return [self.model.generation_config]

    @property
    def eos_ids(self) -> list[int]:
        """Every token that ends a reply. A checkpoint's generation config and its tokenizer can disagree."""
        values = [source.eos_token_id for source in (*self.generation_configs, self.tokenizer)]
        ids = [token for value in values for token in (value if isinstance(value, list) else [value])]
        return sorted({token for token in ids if token is not None})

    @property
    def context_length(self) -> int:
        """Our attention sees every earlier token, so a sequence must also fit in a sliding window."""
        config = self.text_model.config
        return min(config.max_position_embeddings, getattr(config, "sliding_window", None) or sys.maxsize)

    @property
    def rescales_positions(self) -> bool:
        """Whether its rotary embedding reads the positions on the host, which a CUDA graph cannot record."""
        kind = self.text_model.config.rope_parameters["rope_type"]
        return "dynamic" in kind or kind == "longrope"

    def first_tokens(self, word: str) -> list[int]:
        """Those that may begin this reply. Models differ in whether one starts with a space and a capital."""
        spellings = [space + form for space in ("", " ") for form in (word, word.title())]
        encoded = [self.tokenizer.encode(spelling, add_special_tokens=False) for spelling in spellings]
        # A leading space that is a token by itself would count for any word.
        return sorted({ids[0] for ids in encoded if self.tokenizer.decode(ids[0]).strip()} or {encoded[0][1]})

    def preprocess(self, image: Image.Image) -> Any:
        """The processor's output for a picture alone. Its `input_ids` are what the image token expands to."""
        return self.processor(
            text=[self.processor.image_token], images=[[image]], add_special_tokens=False, return_tensors="pt"
        )

    def encode(self, image: Image.Image) -> Features:
        """All that depends on the picture alone. This is what the feature cache keeps."""
        inputs = self.preprocess(image).to(self.model.device, self.model.dtype)
        return {name: tensor.cpu() for name, tensor in self.features(inputs).items()}

    def features(self, inputs: Any) -> Features:
        return {"image_ids": inputs["input_ids"][0], "image_embeds": self.image_embeds(inputs)}

    def image_embeds(self, inputs: Any) -> Tensor:
        """[image tokens, H] from the output of `preprocess`."""
        raise NotImplementedError

    def prompt(self, digest: str, features: Features, instruction: str, soft_prompt: str) -> Prompt:
        """`soft_prompt` is the text of the soft prompt's tokens, or empty."""
        before, after = self._template_ids(soft_prompt + instruction)
        ids = [*before, *features["image_ids"].tolist(), *after]
        return Prompt(digest, ids, features["image_embeds"], self.positions(ids, features))

    def positions(self, ids: list[int], features: Features) -> Tensor:
        return torch.arange(len(ids))

    def with_images(self, embeds: Tensor, is_image: Tensor, image_embeds: Tensor) -> dict[str, Any]:
        """The text model's arguments for `embeds` [B, T, H], with the pictures in place of the image tokens."""
        return {"inputs_embeds": embeds.masked_scatter(is_image[..., None], image_embeds.to(embeds))}

    def check_image_tokens(self, ids: list[int], expected: int) -> None:
        if ids.count(self.image_token_id) != expected:
            raise InputError(f"Leave {self.processor.image_token} out of the prompt: the photo is added for you.")

    def _tokenize(self, text: str) -> tuple[list[int], list[int]]:
        """The chat template's ids before and after the image token."""
        content = [{"type": "image"}, {"type": "text", "text": text}]
        chat = self.processor.apply_chat_template([{"role": "user", "content": content}], add_generation_prompt=True)
        has_bos = self.tokenizer.bos_token is not None and chat.startswith(self.tokenizer.bos_token)
        ids = self.tokenizer(chat, add_special_tokens=not has_bos)["input_ids"]
        self.check_image_tokens(ids, expected=1)
        index = ids.index(self.image_token_id)
        return ids[:index], ids[index + 1 :]
