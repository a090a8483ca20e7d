from .config import VLMPPOConfig as VLMPPOConfig
from .trainer import VLMPPOTrainer as VLMPPOTrainer
