"""The trainable parts of a policy: a soft prompt and LoRA."""

import copy
from collections.abc import Callable, Sequence
from itertools import cycle, islice
from typing import Any

import torch
from peft import LoraConfig, PeftConfig, PromptTuningConfig, inject_adapter_in_model
from peft.tuners.tuners_utils import check_target_module_exists
from torch import Tensor, nn

from trl_vlm_halluc.errors import InputError
from trl_vlm_halluc.models.families import Family
from trl_vlm_halluc.models.unused import skipping_unused_libraries

type PeftConfigs = PeftConfig | Sequence[PeftConfig]
PLAIN_INITS = (True, False, "gaussian", "orthogonal")  # LoRA's others change the weights that it adapts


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

    def __init__(self, tokenizer: Any, initial: Tensor, scale: float = 1.0) -> None:
        super().__init__()
        self.scale = scale  # by which the model multiplies the rows of its own embedding
        self.weight = nn.Parameter(initial.detach().float().clone())
        tokens = [f"<|soft_prompt_{index}|>" for index in range(len(initial))]
        self.first_id = len(tokenizer)
        if tokenizer.add_tokens(tokens, special_tokens=True) != len(tokens):
            raise InputError("This model already has an exported soft prompt. Train on from its run folder instead.")
        self.text = "".join(tokens)

    @classmethod
    def from_config(cls, config: PromptTuningConfig, family: Family) -> SoftPrompt:
        """Start from the config's text, repeated or cut to length, or else from random words of the vocabulary."""
        if obstacle := family.soft_prompt_obstacle:
            raise InputError(
                f"A '{family.model.config.model_type}' model cannot have a soft prompt: {obstacle}. "
                "Train LoRA alone, with --config lora."
            )
        length = config.num_virtual_tokens
        if not length or length < 1:
            raise InputError(f"A soft prompt needs num_virtual_tokens of 1 or more, not {length}.")
        if config.prompt_tuning_init_text:
            text_ids = family.tokenizer(config.prompt_tuning_init_text, add_special_tokens=False)["input_ids"]
            ids = torch.tensor(list(islice(cycle(text_ids), length)))
        else:
            ids = torch.randint(family.tokenizer.vocab_size, (length,))
        table = family.text_model.get_input_embeddings()
        scale = float(getattr(table, "embed_scale", 1.0))
        return cls(family.tokenizer, table(ids.to(family.model.device)) / scale, scale)

    def forward(self, ids: Tensor, table: Callable[[Tensor], Tensor]) -> Tensor:
        is_soft = ids >= self.first_id
        soft = nn.functional.embedding((ids - self.first_id).clamp(min=0), self.weight) * self.scale
        words = table(ids.masked_fill(is_soft, 0))
        return torch.where(is_soft[..., None], soft.to(words.dtype), words)


@skipping_unused_libraries()
def add_lora(family: Family, config: LoraConfig) -> None:
    """Put LoRA on the language model's linear layers. The vision tower stays frozen, so its features can be cached."""
    if config.modules_to_save or config.trainable_token_indices or config.bias != "none":
        raise InputError("The backbone stays frozen: LoRA cannot have modules_to_save, trainable tokens or a bias.")
    if config.init_lora_weights not in PLAIN_INITS:
        raise InputError(f"init_lora_weights='{config.init_lora_weights}' would change the frozen backbone.")

    config = copy.deepcopy(config)
    config.lora_dropout = 0.0  # with dropout, scoring would disagree with sampling
    config.target_modules = config.target_modules or {"q_proj", "v_proj"}
    if not isinstance(config.target_modules, str):
        config.target_modules = {family.layer_names.get(name, name) for name in config.target_modules}
    if config.target_modules == "all-linear":
        config.target_modules = ".*"
    # By their full names, since the vision tower and a mixture's experts use the same short ones.
    targets = {name for name in family.lora_layers if check_target_module_exists(config, name)}
    if not targets:
        raise InputError(f"No linear layer of the language model matches LoRA's {config.target_modules}.")
    config.target_modules, config.exclude_modules = targets, None
    config.layers_to_transform = config.layers_pattern = None
    inject_adapter_in_model(config, family.model)
    for parameter in family.model.parameters():
        if parameter.requires_grad:
            parameter.data = parameter.data.float()  # small updates would vanish in half precision
