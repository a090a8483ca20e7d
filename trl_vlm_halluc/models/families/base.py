"""What the rest of the package needs from a model family, with the answers that most families share."""

import sys
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import torch
from PIL import Image
from torch import Tensor, nn

from trl_vlm_halluc.errors import InputError
from trl_vlm_halluc.models.dialogue import Dialogue, Instruction, dialogue
from trl_vlm_halluc.models.families.preprocessing import adjust_processor
from trl_vlm_halluc.models.features import FeatureCache, Features
from trl_vlm_halluc.models.generation import Decoder
from trl_vlm_halluc.models.head import TokenHead
from trl_vlm_halluc.models.packing import Prompt
from trl_vlm_halluc.vision import open_image
lazy from trl_vlm_halluc.models.decoder import CausalDecoder

type Embed = Callable[..., Tensor]  # ids to vectors, the soft prompt's included


class Family:
    """A stock model and its processor, on the packed path. A subclass overrides what differs."""

    model_types: tuple[str, ...]
    # Many classes take any language model. Packed attention is that of these, with no soft cap, sink or recurrence.
    language_models: tuple[str, ...] = ("llama", "mistral", "qwen2", "qwen3")
    text_model_name = "language_model"  # the attribute that holds it

    def __init__(self, model: Any, processor: Any, image_splitting: bool, max_image_tokens: int | None = None) -> None:
        if not hasattr(processor, "tokenizer") or not hasattr(processor, "image_processor"):
            raise InputError(f"This '{model.config.model_type}' model has no processor for both pictures and text.")
        adjust_processor(processor, image_splitting, max_image_tokens)
        self.model, self.processor, self.tokenizer = model, processor, processor.tokenizer
        self.image_splitting, self.max_image_tokens = image_splitting, max_image_tokens
        self.layer_names: dict[str, str] = {}  # for layers that it names otherwise than Llama does
        self._template_ids = lru_cache(maxsize=1024)(self._tokenize)

    @classmethod
    def suits(cls, config: Any) -> bool:
        """Only if every layer sees all earlier tokens. Packed, any other kind would give wrong results and no error."""
        if config.model_type not in cls.model_types or config.text_config.model_type not in cls.language_models:
            return False
        if kinds := getattr(config.text_config, "layer_types", None):
            return set(kinds) == {"full_attention"}
        return not getattr(config.text_config, "sliding_window", None)

    def decoder_and_head(self, embed: Embed) -> tuple[Decoder, TokenHead]:
        return CausalDecoder(self, embed), TokenHead(self.output_layer, self.banned_ids)

    @property
    def text_model(self) -> Any:
        """The language model, which gives hidden states. LoRA goes here and nowhere else."""
        return self.model.get_decoder()

    @property
    def output_layer(self) -> nn.Linear:
        return self.model.get_output_embeddings()

    @property
    def lora_layers(self) -> dict[str, nn.Module]:
        """The language model's linear layers, by their names in the whole model."""
        inside = set(self.text_model.modules()) - {self.output_layer}
        return {
            name: each for name, each in self.model.named_modules() if each in inside and isinstance(each, nn.Linear)
        }

    @property
    def soft_prompt_obstacle(self) -> str | None:
        """Why the model cannot have a soft prompt, if it cannot."""
        return None

    @property
    def encoder_settings(self) -> str:
        return self.model.config.vision_config.to_json_string()

    @property
    def image_token_id(self) -> int:
        return self.model.config.image_token_id

    @property
    def placeholder_ids(self) -> list[int]:
        """Tokens that stand for pictures, and are never generated."""
        return [self.image_token_id]

    @property
    def banned_ids(self) -> list[int]:
        """Placeholders, and the ids beyond the tokenizer's, where a soft prompt's start."""
        return [*self.placeholder_ids, *range(len(self.tokenizer), self.output_layer.out_features)]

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
        return getattr(self.text_model.config, "max_position_embeddings", None) or sys.maxsize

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

    def photo(self, digest: str, source: Any, cache: FeatureCache) -> dict[str, Any]:
        """What `prompt` needs of a picture."""
        return cache.get(digest, lambda: self.encode(open_image(source)))

    def encode(self, image: Image.Image) -> Features:
        """All that depends on the picture alone. This is what the feature cache keeps."""
        inputs = self.preprocess(image).to(self.model.device, self.model.dtype)
        return {name: tensor.cpu() for name, tensor in self.features(inputs).items()}

    def features(self, inputs: Any) -> Features:
        return {"image_ids": inputs["input_ids"][0], "image_embeds": self.image_embeds(inputs)}

    def image_embeds(self, inputs: Any) -> Tensor:
        """[image tokens, H] from the output of `preprocess`."""
        raise NotImplementedError

    def prompt(self, digest: str, features: Features, instruction: Instruction, soft_prompt: str) -> Prompt:
        """`soft_prompt` is the text of the soft prompt's tokens, or empty."""
        before, after = self._template_ids(dialogue(instruction, soft_prompt))
        ids = [*before, *features["image_ids"].tolist(), *after]
        key = f"{digest} {before}"  # after another system message, the same photo is another prefix
        return Prompt(key, ids, features["image_embeds"], self.positions(ids, features))

    def positions(self, ids: list[int], features: Features) -> Tensor:
        return torch.arange(len(ids))

    def with_images(self, embeds: Tensor, is_image: Tensor, image_embeds: Tensor) -> dict[str, Any]:
        """The text model's arguments for `embeds` [B, T, H], with the pictures in place of the image tokens."""
        return {"inputs_embeds": embeds.masked_scatter(is_image[..., None], image_embeds.to(embeds))}

    def check_image_tokens(self, ids: list[int], expected: int) -> None:
        if ids.count(self.image_token_id) != expected:
            raise InputError(f"Leave {self.processor.image_token} out of the prompt: the photo is added for you.")

    def _tokenize(self, messages: Dialogue) -> tuple[list[int], list[int]]:
        """The chat template's ids before and after the image token."""
        chat = self.processor.apply_chat_template(list(messages), add_generation_prompt=True)
        has_bos = self.tokenizer.bos_token is not None and chat.startswith(self.tokenizer.bos_token)
        ids = self.tokenizer(chat, add_special_tokens=not has_bos)["input_ids"]
        self.check_image_tokens(ids, expected=1)
        index = ids.index(self.image_token_id)
        return ids[:index], ids[index + 1 :]
