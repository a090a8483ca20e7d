"""LLaVA-1.5 and LLaVA-NeXT."""

from typing import Any

from torch import Tensor

from trl_vlm_halluc.models.families.base import Family


class Llava(Family):
    model_types = ("llava", "llava_next")

    def image_embeds(self, inputs: Any) -> Tensor:
        sizes = inputs.get("image_sizes")  # LLaVA-NeXT's tiles depend on the photo's shape
        return self.model.get_image_features(pixel_values=inputs["pixel_values"], image_sizes=sizes).pooler_output[0]
