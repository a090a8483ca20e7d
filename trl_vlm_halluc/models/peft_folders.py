"""PEFT's own files for a LoRA adapter, read and written."""

import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, PeftModel, get_peft_model_state_dict
from peft.utils import CONFIG_NAME, SAFETENSORS_WEIGHTS_NAME, WEIGHTS_NAME
from safetensors import SafetensorError
from safetensors.torch import save_file
from torch import Tensor

from trl_vlm_halluc.errors import InputError
from trl_vlm_halluc.models import saved
from trl_vlm_halluc.models.adapters import PLAIN_INITS
from trl_vlm_halluc.models.families import Family
from trl_vlm_halluc.models.unused import skipping_unused_libraries

FILES = (SAFETENSORS_WEIGHTS_NAME, CONFIG_NAME)
_PREFIX = "base_model.model."
_SHAPE = ("r", "lora_alpha", "rank_pattern", "alpha_pattern", "use_rslora", "use_dora", "lora_bias")


@dataclass(frozen=True)
class PeftAdapter:
    """An adapter in two parts. LoRA on the language model's linear layers can be trained on. The rest is merged."""

    config: LoraConfig  # of the whole
    lora_config: LoraConfig | None
    lora: dict[str, Tensor]  # by their names in the backbone
    merged: dict[str, Tensor]  # by their names in PEFT's file
    changes_backbone: bool


def read_peft_config(source: str, revision: str | None = None) -> LoraConfig | None:
    """None for anything but a PEFT adapter."""
    if (settings := saved.read_json(source, CONFIG_NAME, revision)) is None:
        return None
    if (kind := settings.get("peft_type") if isinstance(settings, dict) else None) != "LORA":
        raise InputError(f"{source} is a PEFT adapter of type {kind}, and only LORA is read. Merge it into its base.")
    if not settings.get("base_model_name_or_path"):
        raise InputError(f"{CONFIG_NAME} of {source} names no base model. Set its base_model_name_or_path.")
    try:
        return LoraConfig.from_peft_type(**settings | {"task_type": None})  # a task's wrapper would alter the model
    except (TypeError, ValueError) as error:
        raise InputError(f"{CONFIG_NAME} of {source} cannot be read: {error}") from error


@skipping_unused_libraries()
def apply_peft(family: Family, source: str, config: LoraConfig, revision: str | None) -> PeftAdapter:
    """Load an adapter with PEFT. What cannot be trained on is merged into the backbone, and the rest is taken out."""
    weights = saved.find_file(source, SAFETENSORS_WEIGHTS_NAME, revision) or saved.find_file(
        source, WEIGHTS_NAME, revision
    )
    if not weights:
        raise InputError(f"{source} has no {SAFETENSORS_WEIGHTS_NAME}.")
    backbone, layers = family.model, family.lora_layers
    try:
        model = PeftModel.from_pretrained(
            backbone, weights.parent, config=config, torch_device="cpu", strict_adapter_check="error"
        )
        merged = get_peft_model_state_dict(model, save_embedding_layers=False)
        wrapped = {name: layer for name in layers if (layer := backbone.get_submodule(name)) is not layers[name]}
        kept = {name: layer for name, layer in wrapped.items() if _is_plain_lora(layer, config)}
        lora: dict[str, Tensor] = {}
        for name, layer in kept.items():
            lora |= {key: value for key, value in layer.named_parameters(name) if ".lora_" in key}
            backbone.set_submodule(name, layer.get_base_layer())
        model.merge_and_unload()
    except SafetensorError as error:
        raise InputError(f"{weights} is damaged: {error}") from error
    except (RuntimeError, ValueError, NotImplementedError) as error:
        cause = " ".join(str(error).split())[:300]
        raise InputError(f"The adapter {source} does not fit {backbone.name_or_path}: {cause}") from error

    merged = {k: v for k, v in merged.items() if k.removeprefix(_PREFIX).partition(".lora_")[0] not in kept}
    shape = {name: getattr(config, name) for name in _SHAPE}
    lora_config = LoraConfig(**shape, target_modules=list(kept)) if kept else None
    return PeftAdapter(config, lora_config, lora, merged, bool(merged) or config.init_lora_weights not in PLAIN_INITS)


def _is_plain_lora(layer: Any, config: LoraConfig) -> bool:
    return hasattr(layer, "lora_A") and (config.use_dora or not layer.lora_variant)


def write_peft(
    backbone: Any, revision: str | None, origin: PeftAdapter | None, folder: Path, dtype: torch.dtype
) -> None:
    """The backbone's LoRA. `origin` is the adapter that it was trained on from, if some of that is merged."""
    tensors = {_PREFIX + k: v for k, v in get_peft_model_state_dict(backbone, save_embedding_layers=False).items()}
    config = copy.deepcopy(origin.config if origin else backbone.peft_config["default"])
    if origin:
        tensors |= origin.merged
    else:
        config.base_model_name_or_path, config.revision, config.task_type = backbone.name_or_path, revision, None
    config.inference_mode = True
    kind = type(backbone)
    config.save_pretrained(
        str(folder), auto_mapping_dict={"base_model_class": kind.__name__, "parent_library": kind.__module__}
    )
    tensors = {name: tensor.to(dtype, copy=True).contiguous() for name, tensor in tensors.items()}
    save_file(tensors, folder / SAFETENSORS_WEIGHTS_NAME, {"format": "pt"})
