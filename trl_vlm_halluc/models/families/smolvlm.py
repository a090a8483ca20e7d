"""SmolVLM and Idefics3."""

from typing import Any

from torch import Tensor

from trl_vlm_halluc.models.attention import VISION_IMPLEMENTATION
from trl_vlm_halluc.models.families.base import Family


class SmolVLM(Family):
    model_types = ("idefics3", "smolvlm")
    text_model_name = "text_model"

    def __init__(self, model: Any, *args: Any) -> None:
        super().__init__(model, *args)
        model.model.vision_model.config._attn_implementation = VISION_IMPLEMENTATION

    @property
    def text_model(self) -> Any:
        return self.model.model.text_model

    @property
    def placeholder_ids(self) -> list[int]:
        markup = ("<fake_token_around_image>", "<global-img>", "<row_")
        added = self.tokenizer.get_added_vocab()
        return [self.image_token_id, *(index for token, index in added.items() if token.startswith(markup))]

    def image_embeds(self, inputs: Any) -> Tensor:
        return self.model.get_image_features(inputs["pixel_values"], inputs["pixel_attention_mask"]).pooler_output[0]
