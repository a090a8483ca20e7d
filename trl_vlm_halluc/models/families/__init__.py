"""One file a model family. Nothing outside this folder asks which family it has."""

from typing import Any

from transformers import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING

from trl_vlm_halluc.errors import InputError
from trl_vlm_halluc.models.families.base import Family
from trl_vlm_halluc.models.families.instructblip import InstructBlip
from trl_vlm_halluc.models.families.llava import Llava
from trl_vlm_halluc.models.families.qwen import Qwen3VL, QwenVL
from trl_vlm_halluc.models.families.smolvlm import SmolVLM
from trl_vlm_halluc.models.families.stock import StockFamily

FAMILIES: tuple[type[Family], ...] = (InstructBlip, Llava, QwenVL, Qwen3VL, SmolVLM)


def family_for(config: Any, packed: bool = True) -> type[Family]:
    """One of `FAMILIES`, which run packed, where that is sound. Every other model runs as transformers would run it."""
    for family in FAMILIES if packed else ():
        if family.suits(config):
            return family
    if type(config) not in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
        raise InputError(
            f"Models of type '{config.model_type}' are not supported: AutoModelForImageTextToText does not load them."
        )
    return StockFamily
