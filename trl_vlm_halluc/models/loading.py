"""Load a base model or a trained policy, and save the latter."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from accelerate import PartialState
from peft import LoraConfig, PromptTuningConfig
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor
from transformers import (
    MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING,
    AutoConfig,
    AutoModelForImageTextToText,
    AutoProcessor,
    BitsAndBytesConfig,
)
from transformers.utils.hub import resolve_revision

from trl_vlm_halluc.errors import InputError, import_extra, listed
from trl_vlm_halluc.models import saved
from trl_vlm_halluc.models.families import Family, family_for
from trl_vlm_halluc.models.peft_folders import apply_peft, read_peft_config
from trl_vlm_halluc.models.policy import Policy
from trl_vlm_halluc.storage import StrPath, atomic_path, write_text


def load_policy(
    model_name_or_path: StrPath,
    image_splitting: bool | None = None,
    device: torch.device | str | None = None,
    load_in_4bit: bool | None = None,
    base_model: StrPath | None = None,
    max_image_tokens: int | None = None,
    packed: bool = True,
    **model_kwargs: Any,
) -> Policy:
    """Load a base model, a run, a checkpoint, a shipped adapter or a PEFT LoRA, from a folder or by Hub id.

    `image_splitting`, `load_in_4bit` and Qwen's `max_image_tokens` default to what the run was trained with, and for a
    base model to off, off and 1,280. The weights are otherwise fp32 on a CPU and the checkpoint's own type on an
    accelerator. `base_model` says where an adapter's base model is, if it has moved. Without `packed`, every model
    takes the stock path. `model_kwargs` go to `from_pretrained`.
    """
    source, hub = os.fspath(model_name_or_path), _hub_access(model_kwargs)
    # Once the Hub has named the commit, its cache answers for every file, present or absent.
    latest = resolve_revision(source, **hub)
    config, was_split, trained_on, was_limit = saved.read_training(source, latest)
    settings = was_split if image_splitting is None else image_splitting, max_image_tokens or was_limit
    device = torch.device(device or PartialState().device)
    model_kwargs.setdefault("dtype", torch.float32 if device.type == "cpu" else "auto")

    name = _located((base_model or config["base_model"]) if config else source)
    revision = model_kwargs.get("revision") or (config and config["base_model_revision"]) or None
    commit = resolve_revision(name, revision or latest, **hub)
    base, base_revision, model_kwargs["revision"] = name, revision, commit
    if peft_config := read_peft_config(name, commit):
        base = _located((not config and base_model) or peft_config.base_model_name_or_path)
        base_revision = peft_config.revision
        model_kwargs["revision"] = resolve_revision(base, base_revision, **hub)
    family = family_for(_config(base, model_kwargs), packed)
    if load_in_4bit is None:
        load_in_4bit = bool(config and config.get("load_in_4bit"))
    if load_in_4bit:
        model_kwargs |= {"quantization_config": _four_bits(family, model_kwargs["dtype"]), "device_map": device}
    backbone = AutoModelForImageTextToText.from_pretrained(base, **model_kwargs)
    processor = AutoProcessor.from_pretrained(base, revision=model_kwargs["revision"], **hub)
    peft = peft_config and apply_peft(family(backbone, processor, *settings), name, peft_config, commit)

    policy = Policy(backbone.to(device), processor, *settings, packed=packed)
    policy.revision, policy.trained_on = base_revision, trained_on
    if peft and peft.changes_backbone:  # a run must then name the adapter as its base
        backbone.name_or_path, policy.revision, policy.origin = name, revision, peft
    if config:
        adapters: list[Any] = [LoraConfig(**config["lora"])] if config["lora"] else []
        if config["num_virtual_tokens"]:
            adapters.append(PromptTuningConfig(num_virtual_tokens=config["num_virtual_tokens"]))
        policy.add_adapters(adapters)
        load_tensors(policy.adapter_parameters(), source, saved.WEIGHTS_FILE)
    elif peft and peft.lora_config:
        policy.add_adapters(peft.lora_config)
        backbone.load_state_dict(peft.lora, strict=False)
    return policy


def check_model(model_name_or_path: StrPath, **model_kwargs: Any) -> None:
    """Refuse a model that cannot be used, before its weights are downloaded."""
    family_for(_base_config(os.fspath(model_name_or_path), model_kwargs))


def is_vision_language_model(name: str) -> bool:
    """Whether it is a run or such a model, and not, for example, a detector."""
    return bool(saved.read_policy_config(name)) or type(_base_config(name, {})) in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING


def _located(name: StrPath) -> str:
    """A run must find its base model again from any working directory."""
    return str(Path(name).resolve()) if Path(name).is_dir() else os.fspath(name)


def _base_config(name: str, model_kwargs: dict[str, Any]) -> Any:
    if run := saved.read_policy_config(name):
        name = run["base_model"]
    if peft := read_peft_config(name, model_kwargs.get("revision")):
        return _config(peft.base_model_name_or_path, model_kwargs | {"revision": peft.revision})
    return _config(name, model_kwargs)


def _config(name: str, model_kwargs: dict[str, Any]) -> Any:
    revision = model_kwargs.get("revision")
    try:
        return AutoConfig.from_pretrained(name, revision=revision, trust_remote_code=False, **_hub_access(model_kwargs))
    except (OSError, ValueError) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"Unknown model '{name}': it is no model folder, finished run or Hub id. {cause}") from error


def _four_bits(family: type[Family], dtype: Any) -> BitsAndBytesConfig:
    """NF4 for the language model's blocks alone. The features and the logits keep their precision."""
    import_extra("bitsandbytes", "4bit")
    return BitsAndBytesConfig(
        load_in_4bit=True,
        bnb_4bit_quant_type="nf4",
        bnb_4bit_compute_dtype=torch.bfloat16 if dtype == "auto" else dtype,
        llm_int8_skip_modules=[rf"(?!.*{family.text_model_name}\.).*", "lm_head"],
    )


def _hub_access(model_kwargs: dict[str, Any]) -> dict[str, Any]:
    return {key: model_kwargs[key] for key in ("token", "cache_dir") if key in model_kwargs}


def save_policy(policy: Policy, folder: StrPath, weights: Mapping[str, Tensor] | None = None) -> None:
    """Write the adapter (or `weights` for it), its description and its training photos. The backbone is only named."""
    lora = None
    if policy.lora_config:
        defaults = LoraConfig().to_dict()
        ignored = ("base_model_name_or_path", "inference_mode", "task_type")
        lora = {k: v for k, v in policy.lora_config.to_dict().items() if v != defaults[k] and k not in ignored}
        lora |= {"r": policy.lora_config.r, "lora_alpha": policy.lora_config.lora_alpha}
    config = {
        "format_version": saved.FORMAT_VERSION,
        "base_model": policy.backbone.name_or_path,
        "base_model_revision": policy.revision,
        "kl_reference": "base_model",
        "image_splitting": policy.family.image_splitting,
        "max_image_tokens": policy.family.max_image_tokens,
        "load_in_4bit": policy.is_4bit,
        "num_virtual_tokens": len(policy.soft_prompt.weight) if policy.soft_prompt else 0,
        "lora": lora,
    }
    save_tensors(weights or policy.adapter_parameters(), Path(folder) / saved.WEIGHTS_FILE)
    save_training_images(policy, folder)
    write_text(Path(folder) / saved.CONFIG_FILE, json.dumps(config, indent=2, default=sorted) + "\n")


def save_training_images(policy: Policy, folder: StrPath) -> None:
    write_text(Path(folder) / saved.TRAINING_IMAGES_FILE, json.dumps(policy.trained_on))


def save_tensors(tensors: Mapping[str, Tensor], path: Path) -> None:
    with atomic_path(path) as temporary:
        temporary.write_bytes(save({name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}))


def read_tensors(source: StrPath, name: str) -> dict[str, Tensor]:
    path = saved.find_file(source, name)
    if path is None:
        raise InputError(f"{source} has no {name}.")
    try:
        return load_file(path)
    except SafetensorError as error:
        raise InputError(f"{path} is damaged: {error}") from error


@torch.no_grad()
def load_tensors(parameters: Mapping[str, Tensor], source: StrPath, name: str) -> None:
    """Fill `parameters` from a file that must hold exactly those."""
    stored = read_tensors(source, name)
    shapes = [{(key, tuple(tensor.shape)) for key, tensor in tensors.items()} for tensors in (parameters, stored)]
    if misfits := sorted({key for key, _ in shapes[0] ^ shapes[1]}):
        raise InputError(f"{name} of {source} was saved with another model or adapter: see {listed(misfits, 3)}.")
    for key, parameter in parameters.items():
        parameter.copy_(stored[key])
