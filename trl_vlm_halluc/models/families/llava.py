"""LLaVA-1.5 and LLaVA-NeXT."""

from typing import Any

from torch import Tensor

from trl_vlm_halluc.errors import InputError, listed
from trl_vlm_halluc.models.families.base import Family

# These classes take any language model. Ours is the attention of these, with no soft cap, sink or alternating window.
LANGUAGE_MODELS = ("llama", "mistral", "qwen2", "qwen3")


class Llava(Family):
    model_types = ("llava", "llava_next")

    def __init__(self, model: Any, processor: Any, image_splitting: bool) -> None:
        super().__init__(model, processor, image_splitting)
        if (name := model.config.text_config.model_type) not in LANGUAGE_MODELS:
            raise InputError(
                f"LLaVA on a '{name}' language model is not supported. On {listed(LANGUAGE_MODELS)} it is."
            )

    def image_embeds(self, inputs: Any) -> Tensor:
        sizes = inputs.get("image_sizes")  # LLaVA-NeXT's tiles depend on the photo's shape
        return self.model.get_image_features(pixel_values=inputs["pixel_values"], image_sizes=sizes).pooler_output[0]
