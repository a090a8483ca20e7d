"""Lay out prompts as the left-padded batch that a stock model takes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import BatchFeature
from transformers.utils import ModelOutput

from trl_vlm_halluc.models.features import Features
from trl_vlm_halluc.models.packing import Prompt

_UNREAD = ("last_hidden_state", "hidden_states", "attentions")  # of a vision tower's output
_PER_PHOTO = ("pooler_output", "deepstack_features")  # the fields that `generate` repeats with a row


@dataclass(frozen=True, eq=False, kw_only=True)
class PaddedPrompt(Prompt):
    """The model itself places the photo and works out the positions, so those two fields stay empty."""

    image_embeds: Tensor = field(default_factory=Tensor)
    positions: Tensor = field(default_factory=Tensor)
    inputs: dict[str, Any]  # from the processor, as a batch of one
    encoded: Features  # the vision tower's output. If there is none, `inputs` has the pixels

    def is_per_token(self, name: str) -> bool:
        is_of_text = name in ("input_ids", "attention_mask") or "token_type" in name
        return is_of_text and bool(self.encoded)

    @property
    def layout(self) -> tuple[Any, ...]:
        """Prompts with the same go in one batch. Models that take pixels alone are not trusted with padding."""
        shapes = [
            (name, value.shape[1:] if isinstance(value, Tensor) else None)
            for name, value in self.inputs.items()
            if not self.is_per_token(name)
        ]
        return (*shapes, self.encoded.get("pooler_output", Tensor()).shape[1:-1])


def collate(prompts: Sequence[PaddedPrompt], pad_id: int, model: Any) -> dict[str, Any]:
    """The arguments of `generate` for prompts of one layout."""
    batch = {}
    for name in prompts[0].inputs:
        values = [prompt.inputs[name] for prompt in prompts]
        if prompts[0].is_per_token(name):
            padding = pad_id if name == "input_ids" else 0
            batch[name] = pad_sequence([value[0] for value in values], True, padding, "left")
        else:
            batch[name] = _joined(values)
    inputs: dict[str, Any] = dict(BatchFeature(batch).to(model.device, model.dtype))
    if prompts[0].encoded:
        inputs["mm_encoder_outputs"] = {"image": _merged([prompt.encoded for prompt in prompts], model.device)}
    return inputs


def flattened(output: Mapping[str, Any]) -> Features:
    """A vision tower's output as named tensors. Item 2 of a list `x` is `x.2`."""
    flat: Features = {}
    for name, value in output.items():
        if isinstance(value, list | tuple) and name not in _UNREAD:
            flat |= flattened({f"{name}.{index}": item for index, item in enumerate(value)})
        elif isinstance(value, Tensor) and name not in _UNREAD:
            flat[name] = value.to("cpu", copy=True)
    return flat


def _nested(flat: Features, name: str, device: torch.device) -> Any:
    if name in flat:
        return flat[name].to(device)
    indices = {int(key.removeprefix(f"{name}.").partition(".")[0]) for key in flat if key.startswith(f"{name}.")}
    return [_nested(flat, f"{name}.{index}", device) for index in sorted(indices)]


def _merged(photos: Sequence[Features], device: torch.device) -> ModelOutput:
    """What the vision tower would give for all the photos at once."""
    output = ModelOutput()
    for name in {key.partition(".")[0] for key in photos[0]}:
        values = [_nested(photo, name, device) for photo in (photos if name in _PER_PHOTO else photos[:1])]
        is_by_level = name == "deepstack_features"
        output[name] = list(map(_joined, zip(*values, strict=True))) if is_by_level else _joined(values)
    return output


def _joined(values: Sequence[Any]) -> Any:
    return torch.cat(list(values)) if isinstance(values[0], Tensor) else [item for value in values for item in value]
