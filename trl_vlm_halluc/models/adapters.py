"""The trainable parts of a policy: a soft prompt and LoRA."""

import copy
import re
from collections.abc import Sequence
from itertools import cycle, islice
from typing import Any

import torch
from peft import LoraConfig, NoMatchingPeftModuleError, PeftConfig, PromptTuningConfig, inject_adapter_in_model
from torch import Tensor, nn

from trl_vlm_halluc.errors import InputError
from trl_vlm_halluc.models.families import Family

type PeftConfigs = PeftConfig | Sequence[PeftConfig]


def split_peft_configs(peft_config: PeftConfigs) -> tuple[PromptTuningConfig | None, LoraConfig | None]:
    configs = list(peft_config) if isinstance(peft_config, Sequence) else [peft_config]
    prompts = [config for config in configs if type(config) is PromptTuningConfig]
    loras = [config for config in configs if type(config) is LoraConfig]
    if not configs or len(prompts) > 1 or len(loras) > 1 or len(prompts) + len(loras) < len(configs):
        names = [type(config).__name__ for config in configs]
        raise InputError(f"peft_config takes a PromptTuningConfig, a LoraConfig or one of each, not {names}.")
    return next(iter(prompts), None), next(iter(loras), None)


class SoftPrompt(nn.Module):
    """Learnt vectors behind added tokens, which go after the image and before the instruction.

    PEFT's own prompt tuning would put them before the image, whose keys and values would then depend on the policy.
    """

    def __init__(self, tokenizer: Any, initial: Tensor) -> None:
        super().__init__()
        self.weight = nn.Parameter(initial.detach().float().clone())
        tokens = [f"<|soft_prompt_{index}|>" for index in range(len(initial))]
        self.first_id = len(tokenizer)
        if tokenizer.add_tokens(tokens, special_tokens=True) != len(tokens):
            raise InputError("This model already has an exported soft prompt. Train on from its run folder instead.")
        self.text = "".join(tokens)

    @classmethod
    def from_config(cls, config: PromptTuningConfig, family: Family) -> SoftPrompt:
        """Start from the config's text, repeated or cut to length, or else from random words of the vocabulary."""
        length = config.num_virtual_tokens
        if not length or length < 1:
            raise InputError(f"A soft prompt needs num_virtual_tokens of 1 or more, not {length}.")
        if config.prompt_tuning_init_text:
            text_ids = family.tokenizer(config.prompt_tuning_init_text, add_special_tokens=False)["input_ids"]
            ids = torch.tensor(list(islice(cycle(text_ids), length)))
        else:
            ids = torch.randint(family.tokenizer.vocab_size, (length,))
        return cls(family.tokenizer, family.text_model.get_input_embeddings()(ids.to(family.model.device)))

    def forward(self, ids: Tensor, embedding: nn.Module) -> Tensor:
        is_soft = ids >= self.first_id
        soft = nn.functional.embedding((ids - self.first_id).clamp(min=0), self.weight)
        words = embedding(ids.masked_fill(is_soft, 0))
        return torch.where(is_soft[..., None], soft.to(words.dtype), words)


def add_lora(family: Family, config: LoraConfig) -> None:
    """Put LoRA on the language model's linear layers. The vision tower stays frozen, so its features can be cached."""
    if config.modules_to_save or config.trainable_token_indices or config.bias != "none":
        raise InputError("The backbone stays frozen: LoRA cannot have modules_to_save, trainable tokens or a bias.")
    if config.init_lora_weights not in (True, False, "gaussian", "orthogonal"):
        raise InputError(f"init_lora_weights='{config.init_lora_weights}' would change the frozen backbone.")

    config = copy.deepcopy(config)
    config.lora_dropout = 0.0  # with dropout, scoring would disagree with sampling
    config.target_modules = config.target_modules or {"q_proj", "v_proj"}
    if not isinstance(config.target_modules, str):
        config.target_modules = {family.layer_names.get(name, name) for name in config.target_modules}
    inside = {module for module in family.text_model.modules() if isinstance(module, nn.Linear)} - {family.output_layer}
    excluded = [name for name, module in family.model.named_modules() if name and module not in inside]
    if isinstance(config.exclude_modules, str):
        config.exclude_modules = "|".join([config.exclude_modules, *map(re.escape, excluded)])
    else:
        config.exclude_modules = "|".join(
            [*(rf"(.*\.)?{re.escape(name)}" for name in config.exclude_modules or ()), *map(re.escape, excluded)]
        )
    try:
        inject_adapter_in_model(config, family.model)
    except NoMatchingPeftModuleError as error:
        raise InputError(f"No linear layer of the language model matches LoRA's {config.target_modules}.") from error
    for parameter in family.model.parameters():
        if parameter.requires_grad:
            parameter.data = parameter.data.float()  # small updates would vanish in half precision
