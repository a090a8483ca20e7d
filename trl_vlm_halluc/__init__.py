"""Train vision-language models to say less that is not in the picture, and check and measure what they say."""

lazy from .data.dataset import load_images
lazy from .data.labelling import label_images
lazy from .demo import run_demo
lazy from .evaluation.checking import check_captions
lazy from .metrics.modules import metric_path
lazy from .models.exporting import export
lazy from .models.loading import load_policy
lazy from .ppo.config import VLMPPOConfig
lazy from .ppo.trainer import VLMPPOTrainer
lazy from .processes import sharing_work
lazy from .recipes import read_recipe
lazy from .rollouts.pairs import write_pairs

__all__ = [
    "VLMPPOConfig",
    "VLMPPOTrainer",
    "check_captions",
    "export",
    "label_images",
    "load_images",
    "load_policy",
    "metric_path",
    "read_recipe",
    "run_demo",
    "sharing_work",
    "write_pairs",
]
