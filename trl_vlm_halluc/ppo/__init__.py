"""Proximal policy optimisation for vision-language models."""

lazy from .config import VLMPPOConfig
lazy from .trainer import VLMPPOTrainer

__all__ = ["VLMPPOConfig", "VLMPPOTrainer"]
