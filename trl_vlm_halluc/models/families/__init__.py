"""One file a model family. Nothing outside this folder asks which family it has."""

from trl_vlm_halluc.errors import InputError
from trl_vlm_halluc.models.families.base import Family
from trl_vlm_halluc.models.families.instructblip import InstructBlip
from trl_vlm_halluc.models.families.llava import Llava
from trl_vlm_halluc.models.families.qwen import Qwen3VL, QwenVL
from trl_vlm_halluc.models.families.smolvlm import SmolVLM

FAMILIES: tuple[type[Family], ...] = (InstructBlip, Llava, QwenVL, Qwen3VL, SmolVLM)


def family_for(model_type: str) -> type[Family]:
    for family in FAMILIES:
        if model_type in family.model_types:
            return family
    supported = ", ".join(name for family in FAMILIES for name in family.model_types)
    raise InputError(f"Models of type '{model_type}' are not supported. These are: {supported}.")
