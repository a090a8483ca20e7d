"""InstructBLIP, on Vicuna or on Flan-T5."""

from typing import Any

import torch
from PIL import Image

from trl_vlm_halluc.errors import InputError
from trl_vlm_halluc.models.dialogue import Instruction, plain_text
from trl_vlm_halluc.models.families.base import Embed, Family
from trl_vlm_halluc.models.features import Features
from trl_vlm_halluc.models.generation import Decoder
from trl_vlm_halluc.models.head import TokenHead
from trl_vlm_halluc.models.packing import Prompt
from trl_vlm_halluc.models.seq2seq import Seq2SeqDecoder

T5_LAYERS = {
    "q_proj": "q",
    "k_proj": "k",
    "v_proj": "v",
    "o_proj": "o",
    "gate_proj": "wi_0",
    "up_proj": "wi_1",
    "down_proj": "wo",
}


class InstructBlip(Family):
    """Its Q-Former reads the instruction, so only the ViT's output is cached. It has no chat template."""

    model_types = ("instructblip",)
    language_models = (*Family.language_models, "t5")

    def __init__(self, model: Any, processor: Any, *args: Any) -> None:
        super().__init__(model, processor, *args)
        if model.config.image_token_id is None or processor.num_query_tokens is None:
            raise InputError("This InstructBLIP checkpoint has no image token. Use its current revision on the Hub.")
        self.is_t5 = model.config.text_config.is_encoder_decoder
        self.layer_names = T5_LAYERS if self.is_t5 else {}

    @property
    def text_model(self) -> Any:
        return self.model.language_model if self.is_t5 else self.model.get_decoder()

    def decoder_and_head(self, embed: Embed) -> tuple[Decoder, TokenHead]:
        if not self.is_t5:
            return super().decoder_and_head(embed)
        return Seq2SeqDecoder(self, embed), TokenHead(self.output_layer, self.banned_ids)

    @property
    def generation_configs(self) -> list[Any]:
        return [self.model.generation_config, self.model.language_model.generation_config]

    def encode(self, image: Image.Image) -> Features:
        pixels = self.processor.image_processor(image, return_tensors="pt")["pixel_values"]
        return {
            "patches": self.model.vision_model(pixel_values=pixels.to(self.model.device, self.model.dtype))[0].cpu()
        }

    @torch.no_grad()
    def prompt(self, digest: str, features: Features, instruction: Instruction, soft_prompt: str) -> Prompt:
        instruction = plain_text(instruction, "instructblip")
        exported = getattr(self.model.config, "soft_prompt", "")
        text_ids = self.tokenizer(exported + soft_prompt + instruction)["input_ids"]
        self.check_image_tokens(text_ids, expected=0)
        # The Q-Former has its own vocabulary, and never sees the soft prompt.
        question = self.processor.qformer_tokenizer(instruction, return_tensors="pt")["input_ids"].to(self.model.device)
        if question.shape[1] > (limit := self.model.config.qformer_config.max_position_embeddings):
            raise InputError(
                f"The prompt is too long: it has {question.shape[1]} tokens, and the Q-Former takes {limit}."
            )
        queries = self.model.query_tokens
        output = self.model.qformer(
            input_ids=question,
            attention_mask=question.new_ones(1, queries.shape[1] + question.shape[1]),
            query_embeds=queries,
            encoder_hidden_states=features["patches"].to(self.model.device),
        )
        embeds = self.model.language_projection(output[0][0, : queries.shape[1]])
        ids = [self.image_token_id] * len(embeds) + text_ids
        return Prompt(f"{digest} {instruction}", ids, embeds, self.positions(ids, features))
