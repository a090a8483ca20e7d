"""`CausalDecoder`'s counterpart for any model: its own forward pass, masks and cache, on padded rows.

The model's `generate` prepares the inputs, and its two hooks carry them from one token to the next. So sliding windows,
recurrent layers, positions and cross-attention are all as transformers has them.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import GenerationConfig
from transformers.modeling_layers import GradientCheckpointingLayer
from transformers.utils import ModelOutput

from trl_vlm_halluc.models.batches import Batches
from trl_vlm_halluc.models.families.base import Embed, Family
from trl_vlm_halluc.models.head import MeasuredHead
from trl_vlm_halluc.models.padding import PaddedPrompt, collate
from trl_vlm_halluc.overrides import overridden


class PaddedDecoder:
    shares_prefixes = False

    def __init__(self, family: Family, embed: Embed, head: MeasuredHead) -> None:
        self.family, self.embed, self.head = family, embed, head
        self.batches = Batches(family)
        self.embeds_soft_prompt = not family.soft_prompt_obstacle
        self.pad_id = family.tokenizer.pad_token_id or 0
        self.blocks = [layer for layer in family.text_model.modules() if isinstance(layer, GradientCheckpointingLayer)]

    def read(self, prompts: Sequence[Any], responses: Sequence[Sequence[int]]) -> Tensor:
        states: dict[int, Tensor] = {}
        for rows in _by_layout(prompts):
            own, replies = [prompts[row] for row in rows], [responses[row] for row in rows]
            read = partial(self._read, own, replies)
            # Only without a gradient does a part of the batch free its memory for the next.
            found = (
                read(slice(None)) if torch.is_grad_enabled() else self.batches.run(read, own, max(map(len, replies)))
            )
            states |= zip(rows, found, strict=True)
        return torch.cat([states[row] for row in range(len(prompts))])

    def _read(self, prompts: list[PaddedPrompt], responses: list[Sequence[int]], part: slice) -> list[Tensor]:
        batch, responses = Batch(self, prompts[part], use_cache=False), responses[part]
        # What pads a response comes after all that is read of it, so it needs no mask.
        tokens = pad_sequence([torch.tensor(response) for response in responses], True, self.pad_id)
        batch.append(tokens[:, :-1].to(batch.ids.device))
        states = batch.run(tokens.shape[1])
        return [row[: len(response)] for row, response in zip(states, responses, strict=True)]

    def start(self, prompts: Sequence[Any], max_new_tokens: int) -> PaddedDecoding:
        return PaddedDecoding(self, prompts)

    @contextmanager
    def adapted(self, output_layer: Callable[[Tensor], Tensor]) -> Iterator[None]:
        """Within, the model embeds the soft prompt, and calls this function in place of its output layer."""
        with ExitStack() as stack:
            stack.enter_context(overridden(self.family.output_layer, forward=output_layer))
            if self.embeds_soft_prompt:
                table = self.family.text_model.get_input_embeddings()
                stack.enter_context(overridden(table, forward=partial(self.embed, table=table.forward)))
            if not torch.is_grad_enabled():  # a block that trains with activation checkpointing drops its cache
                for block in self.blocks:
                    stack.enter_context(overridden(block, training=False))
            yield


class _Outputs(dict[str, Any]):
    """A pass's outputs. Before the first, each is None."""

    __getattr__ = dict.get


class Batch:
    """Prompts of one layout, as the loop in `generate` would hold them."""

    def __init__(self, decoder: PaddedDecoder, prompts: Sequence[PaddedPrompt], use_cache: bool) -> None:
        self.decoder, self.outputs = decoder, _Outputs()
        backbone = decoder.family.model
        own = {name: getattr(backbone.generation_config, name) for name in ("bos_token_id", "decoder_start_token_id")}
        with overridden(backbone, generation_config=GenerationConfig(**own, pad_token_id=decoder.pad_id)):
            inputs = collate(prompts, decoder.pad_id, backbone)
            backbone.generate(**inputs, max_new_tokens=1, use_cache=use_cache, custom_generate=self._take_over)
        if not use_cache:
            self.kwargs |= {"cache": None, "use_cache": False}

    def _take_over(
        self, model: Any, input_ids: Tensor, logits_processor: Any, stopping_criteria: Any, **model_kwargs: Any
    ) -> Tensor:
        """`model` is the backbone, or the language model to which its `generate` has handed the work."""
        del model_kwargs["generation_config"]
        self.model, self.ids, self.kwargs = model, input_ids, model_kwargs
        return input_ids

    def append(self, tokens: Tensor) -> None:
        self.ids = torch.cat([self.ids, tokens], 1)
        if (embeds := self.kwargs.get("inputs_embeds")) is not None and not self.outputs:
            self.kwargs["inputs_embeds"] = torch.cat([embeds, self.model.get_input_embeddings()(tokens)], 1)
        for _ in range(tokens.shape[1]):  # given several at once, it would repeat the types of the prompt's last tokens
            self.kwargs = self.model._update_model_kwargs_for_generation(
                self.outputs, self.kwargs, is_encoder_decoder=self.model.config.is_encoder_decoder
            )

    def run(self, count: int = 1) -> Tensor:
        """Pass the tokens that have not been, and give the last `count` states [B, count, H]."""
        head, states, is_first = self.decoder.head, [], not self.outputs
        if "logits_to_keep" in self.kwargs:
            self.kwargs["logits_to_keep"] = count
        inputs = self.model.prepare_inputs_for_generation(
            self.ids, next_sequence_length=None if is_first else 1, is_first_iteration=is_first, **self.kwargs
        )

        def output_layer(hidden: Tensor) -> Tensor:
            states.append(hidden[:, -count:])
            return head.probe()

        with self.decoder.adapted(output_layer):
            self.outputs = _Outputs(self.model(**inputs, return_dict=True))
        head.measure(self.outputs["logits"])
        return states[0]

    def select(self, rows: Tensor) -> None:
        """Go on with these rows, which may repeat."""
        size = len(self.ids)

        def selected(name: str, value: Any) -> Any:
            if isinstance(value, ModelOutput):
                return type(value)(**{key: selected(key, item) for key, item in value.items()})
            if not isinstance(value, Tensor):
                return value
            if name == "position_ids":  # several axes come first
                return value[..., rows, :] if value.shape[-2] == size else value
            return value[rows] if value.shape[:1] == (size,) else value

        self.ids = self.ids[rows]
        self.kwargs = {name: selected(name, value) for name, value in self.kwargs.items()}
        self.outputs["cache"].reorder_cache(rows)
        self.outputs = _Outputs({name: selected(name, value) for name, value in self.outputs.items()})


class PaddedDecoding:
    """Samples of one prompt share its first pass, and finished rows leave."""

    def __init__(self, decoder: PaddedDecoder, prompts: Sequence[PaddedPrompt]) -> None:
        self.parts: list[tuple[Batch, Tensor]] = []  # each batch, with its rows' places in the whole
        states = []
        for rows in _by_layout(prompts):
            keys = [(prompts[row].image_key, *prompts[row].ids) for row in rows]
            distinct = {key: prompts[row] for key, row in zip(keys, rows, strict=True)}
            batch = Batch(decoder, list(distinct.values()), use_cache=True)
            copies = batch.ids.new_tensor(list(map(list(distinct).index, keys)))
            states.append(batch.run()[copies, 0])
            if len(distinct) < len(keys):
                batch.select(copies)
            self.parts.append((batch, copies.new_tensor(rows)))
        self._gather(states)

    def _gather(self, states: list[Tensor]) -> None:
        self.hidden = torch.cat(states)[torch.cat([places for _, places in self.parts]).argsort()]

    def feed(self, tokens: Tensor) -> None:
        for batch, places in self.parts:
            batch.append(tokens[places, None])
        self._gather([batch.run()[:, 0] for batch, _ in self.parts])

    def keep(self, rows: Tensor) -> None:
        parts, self.parts = self.parts, []
        for batch, places in parts:
            own, new_places = (places[:, None] == rows).nonzero().unbind(1)
            if len(own):
                batch.select(own)
                self.parts.append((batch, new_places))


def _by_layout(prompts: Sequence[PaddedPrompt]) -> list[list[int]]:
    groups: dict[tuple[Any, ...], list[int]] = {}
    for row, prompt in enumerate(prompts):
        groups.setdefault(prompt.layout, []).append(row)
    return list(groups.values())
