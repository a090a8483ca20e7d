from .data.dataset import load_images as load_images
from .data.labelling import label_images as label_images
from .demo import run_demo as run_demo
from .metrics.modules import metric_path as metric_path
from .models.exporting import export as export
from .models.loading import load_policy as load_policy
from .ppo.config import VLMPPOConfig as VLMPPOConfig
from .ppo.trainer import VLMPPOTrainer as VLMPPOTrainer
