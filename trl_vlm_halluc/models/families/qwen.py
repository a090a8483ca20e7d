"""Qwen2-VL, Qwen2.5-VL and Qwen3-VL."""

from typing import Any

import torch
from torch import Tensor

from trl_vlm_halluc.models.families.base import Family
from trl_vlm_halluc.models.features import Features


class QwenVL(Family):
    model_types: tuple[str, ...] = ("qwen2_vl", "qwen2_5_vl")
    language_models = ("qwen2_vl_text", "qwen2_5_vl_text", "qwen3_vl_text")

    @property
    def placeholder_ids(self) -> list[int]:
        config = self.model.config
        return [config.image_token_id, config.video_token_id, config.vision_start_token_id, config.vision_end_token_id]

    def features(self, inputs: Any) -> Features:
        return {**super().features(inputs), "grid": inputs["image_grid_thw"]}

    def image_embeds(self, inputs: Any) -> Tensor:
        return self.model.get_image_features(inputs["pixel_values"], inputs["image_grid_thw"]).pooler_output[0]

    def positions(self, ids: list[int], features: Features) -> Tensor:
        """Time, row and column. They are always passed in: the stock model keeps its last call's offsets."""
        tokens = torch.tensor([ids])
        types = (tokens == self.image_token_id).int()
        positions, _ = self.model.model.get_rope_index(tokens, mm_token_type_ids=types, image_grid_thw=features["grid"])
        return positions[:, 0]


class Qwen3VL(QwenVL):
    """It also adds features from inside the vision tower to the first blocks. They ride beside the embeddings."""

    model_types = ("qwen3_vl",)

    def image_embeds(self, inputs: Any) -> Tensor:
        output = self.model.get_image_features(inputs["pixel_values"], inputs["image_grid_thw"])
        return torch.stack([output.pooler_output[0], *(level[0] for level in output.deepstack_features)], 1)

    def with_images(self, embeds: Tensor, is_image: Tensor, image_embeds: Tensor) -> dict[str, Any]:
        first, *deeper = image_embeds.unbind(1)
        inputs = super().with_images(embeds, is_image, first)
        return {**inputs, "visual_pos_masks": is_image, "deepstack_visual_embeds": deeper}
