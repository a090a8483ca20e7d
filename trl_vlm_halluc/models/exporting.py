"""Turn a trained policy into a model for stock transformers, or an adapter for PEFT, that writes the same captions."""

import json
import os
from pathlib import Path

import torch
from peft.tuners.tuners_utils import BaseTunerLayer
from torch import nn
from transformers import GenerationConfig

from trl_vlm_halluc.errors import InputError
from trl_vlm_halluc.models import peft_folders, saved
from trl_vlm_halluc.models.adapters import SoftPrompt
from trl_vlm_halluc.models.loading import load_policy, save_training_images
from trl_vlm_halluc.models.policy import Policy
from trl_vlm_halluc.models.unused import skipping_unused_libraries
from trl_vlm_halluc.prompts import MAX_CAPTION_TOKENS
from trl_vlm_halluc.storage import Output, StrPath, write_text

# What a stock model's folder may hold. Shards of an earlier export must go, or they could be loaded in place of ours.
FILES = (
    *("model*.safetensors*", "generation_config.json", "*processor_config.json", "chat_template.*"),
    *("tokenizer.*", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"),
    *(saved.TRAINING_IMAGES_FILE, saved.EXPORT_FILE, *peft_folders.FILES, "config.json"),
)

# Put before the model's own chat template. It starts the text of each user message that has an image with the tokens.
_INSERT_SOFT_PROMPT = """
{%- set soft = namespace(messages=[], content=[], due=false) -%}
{%- for message in messages -%}
  {%- if message['role'] == 'user' and message['content'] is not string -%}
    {%- set soft.content = [] -%}
    {%- set soft.due = message['content'] | selectattr('type', 'equalto', 'image') | list | length > 0 -%}
    {%- for part in message['content'] | selectattr('type', 'equalto', 'image') -%}
      {%- set soft.content = soft.content + [part] -%}
    {%- endfor -%}
    {%- for part in message['content'] | rejectattr('type', 'equalto', 'image') -%}
      {%- if soft.due and part['type'] == 'text' -%}
        {%- set soft.content = soft.content + [{'type': 'text', 'text': 'TOKENS' + part['text']}] -%}
        {%- set soft.due = false -%}
      {%- else -%}
        {%- set soft.content = soft.content + [part] -%}
      {%- endif -%}
    {%- endfor -%}
    {%- set soft.messages = soft.messages + [dict(message, content=soft.content)] -%}
  {%- else -%}
    {%- set soft.messages = soft.messages + [message] -%}
  {%- endif -%}
{%- endfor -%}
{%- set messages = soft.messages -%}
""".strip()


@torch.no_grad()
@skipping_unused_libraries()
def export(
    run: StrPath, output_dir: StrPath, dtype: str = "float32", *, format: str = "merged", overwrite: bool = False
) -> None:
    """Write a whole model or, with `format="peft"`, LoRA alone, for `PeftModel.from_pretrained`.

    Half precision halves the size, but rounds the weights, which can change a caption.
    """
    if format not in ("merged", "peft"):
        raise InputError(f"format must be merged or peft, not '{format}'.")
    config = saved.read_policy_config(run)
    if not config and not (peft_config := peft_folders.read_peft_config(os.fspath(run))):
        raise InputError(f"{run} has no adapter to export. Give the folder or the Hub id of a finished run.")
    if format == "peft" and config and config["num_virtual_tokens"]:
        raise InputError(
            f"{run} has a soft prompt, which PEFT's format cannot hold. Export it without --format peft, as a merged "
            "model, or train with --config lora, which has none."
        )
    if Path(output_dir, saved.CONFIG_FILE).exists():  # it would go on loading as that run
        raise InputError(f"{output_dir} holds a run. Export to another folder.")
    base = config["base_model"] if config else peft_config and peft_config.base_model_name_or_path
    output = Output(output_dir, "export", files=FILES, inputs=[run, base], overwrite=overwrite)

    policy = load_policy(run, device="cpu", load_in_4bit=False)
    if format == "peft" and policy.origin and not policy.origin.lora_config:
        raise InputError(f"{run} has no one LoRA on its language model to write. Export it without --format peft.")
    output.claim({"model": policy.fingerprint, "dtype": dtype} | ({"format": format} if format == "peft" else {}))
    with output.writing() as staged:
        if format == "peft":
            peft_folders.write_peft(policy.backbone, policy.revision, policy.origin, staged, getattr(torch, dtype))
        else:
            _make_stock(policy)
            policy.backbone.to(getattr(torch, dtype)).save_pretrained(staged)
        policy.family.tokenizer.padding_side = "left"  # what a batched `generate` needs
        policy.processor.save_pretrained(staged)
        save_training_images(policy, staged)
        settings = {name: getattr(policy.family, name) for name in ("image_splitting", "max_image_tokens")}
        write_text(staged / saved.EXPORT_FILE, json.dumps({"format_version": saved.FORMAT_VERSION, **settings}) + "\n")


def _make_stock(policy: Policy) -> None:
    """Merge LoRA into the weights, and store a soft prompt as added tokens that the chat template inserts."""
    _merge_lora(policy.backbone)
    _untie(policy)
    banned = policy.head.banned.tolist()
    if policy.soft_prompt:
        banned += _add_soft_prompt(policy, policy.soft_prompt)
    _never_generate(policy, banned)
    family = policy.family
    policy.backbone.generation_config = GenerationConfig(
        bos_token_id=family.generation_configs[-1].bos_token_id,
        decoder_start_token_id=family.generation_configs[-1].decoder_start_token_id,
        pad_token_id=family.tokenizer.pad_token_id,
        eos_token_id=family.eos_ids,
        max_new_tokens=MAX_CAPTION_TOKENS,
    )


def _merge_lora(backbone: nn.Module) -> None:
    for name, layer in list(backbone.named_modules()):
        if isinstance(layer, BaseTunerLayer):
            layer.merge()
            backbone.set_submodule(name, layer.get_base_layer())
    if hasattr(backbone, "peft_config"):
        del backbone.peft_config


def _add_soft_prompt(policy: Policy, soft_prompt: SoftPrompt) -> range:
    ids = range(soft_prompt.first_id, soft_prompt.first_id + len(soft_prompt.weight))
    if ids.stop > policy.family.output_layer.out_features:
        policy.backbone.resize_token_embeddings(ids.stop, mean_resizing=False)
    policy.backbone.get_input_embeddings().weight[ids.start : ids.stop] = soft_prompt.weight
    if template := getattr(policy.processor, "chat_template", None):
        policy.processor.chat_template = _INSERT_SOFT_PROMPT.replace("TOKENS", soft_prompt.text) + template
    else:  # whoever calls the model puts this before the instruction
        policy.backbone.config.soft_prompt = soft_prompt.text
    return ids


def _untie(policy: Policy) -> None:
    """Let the output layer differ from the input embedding."""
    layer = policy.family.output_layer
    layer.weight = nn.Parameter(layer.weight.clone(), requires_grad=False)
    for config in (policy.backbone.config, policy.backbone.config.get_text_config(decoder=True)):
        config.tie_word_embeddings = False


def _never_generate(policy: Policy, ids: list[int]) -> None:
    """A token whose output row is the mean of the others has their mean logit, so it is never the likeliest."""
    layer = policy.family.output_layer
    allowed = torch.ones(len(layer.weight), dtype=torch.bool)
    allowed[ids] = False
    for rows in layer.parameters(recurse=False):  # the weight, and any bias
        rows[~allowed] = rows[allowed].mean(0)
