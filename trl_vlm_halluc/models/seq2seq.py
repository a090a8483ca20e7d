"""`CausalDecoder`'s counterpart for T5. Its encoder is bidirectional, so only identical prompts share any work."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import DynamicCache, EncoderDecoderCache

from trl_vlm_halluc.models.families.base import Family
from trl_vlm_halluc.models.packing import Prompt


class Seq2SeqDecoder:
    shares_prefixes = False

    def __init__(self, family: Family, embed: Callable[[Tensor], Tensor]) -> None:
        self.family, self.embed = family, embed
        self.start_id = family.text_model.config.decoder_start_token_id

    def read(self, prompts: Sequence[Prompt], responses: Sequence[Sequence[int]]) -> Tensor:
        ids, is_token = self._padded([[self.start_id, *response[:-1]] for response in responses])
        return self.run(ids, *self.encode(prompts))[is_token]

    def start(self, prompts: Sequence[Prompt], max_new_tokens: int) -> Seq2SeqDecoding:
        return Seq2SeqDecoding(self, prompts)

    def encode(self, prompts: Sequence[Prompt]) -> tuple[Tensor, Tensor]:
        """The encoder's states [B, T, H] and their mask [B, T]."""
        keys = [(prompt.image_key, *prompt.ids) for prompt in prompts]
        distinct = dict(zip(keys, prompts, strict=True))
        ids, is_token = self._padded([prompt.ids for prompt in distinct.values()])
        image_embeds = torch.cat([prompt.image_embeds for prompt in distinct.values()])
        inputs = self.family.with_images(self.embed(ids), ids == self.family.image_token_id, image_embeds)
        states = self.family.text_model.encoder(**inputs, attention_mask=is_token).last_hidden_state
        rows = list(map(list(distinct).index, keys))
        return states[rows], is_token[rows]

    def run(self, ids: Tensor, states: Tensor, is_state: Tensor, cache: EncoderDecoderCache | None = None) -> Tensor:
        model = self.family.text_model
        hidden = model.decoder(
            ids, encoder_hidden_states=states, encoder_attention_mask=is_state, cache=cache, use_cache=cache is not None
        ).last_hidden_state
        return hidden * model.model_dim**-0.5 if model.config.scale_decoder_outputs else hidden

    def _padded(self, rows: Sequence[Sequence[int]]) -> tuple[Tensor, Tensor]:
        ids = pad_sequence([torch.tensor(row) for row in rows], True, -1).to(self.family.model.device)
        return ids.clamp(min=0), ids >= 0


class Seq2SeqDecoding:
    def __init__(self, decoder: Seq2SeqDecoder, prompts: Sequence[Prompt]) -> None:
        self.decoder = decoder
        self.states, self.is_state = decoder.encode(prompts)
        self.cache = EncoderDecoderCache(DynamicCache(), DynamicCache())
        self.feed(torch.full((len(prompts),), decoder.start_id, device=self.states.device))

    def feed(self, tokens: Tensor) -> None:
        self.hidden = self.decoder.run(tokens[:, None], self.states, self.is_state, self.cache)[:, 0]

    def keep(self, rows: Tensor) -> None:
        self.cache.batch_select_indices(rows)
        self.states, self.is_state = self.states[rows], self.is_state[rows]
