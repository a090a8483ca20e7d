"""The frozen backbone, model families, adapters and generation."""

lazy from .exporting import export
lazy from .generation import Completion
lazy from .loading import load_policy, save_policy
lazy from .policy import Policy
lazy from .saved import training_images

__all__ = ["Completion", "Policy", "export", "load_policy", "save_policy", "training_images"]
