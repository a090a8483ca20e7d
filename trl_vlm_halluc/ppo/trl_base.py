"""What we take from TRL's internals, in this one place. Its removed `PPOTrainer` had the same base classes."""

from trl.models.utils import add_hooks, remove_hooks
from trl.trainer.base_config import _BaseConfig as BaseConfig
from trl.trainer.base_trainer import _BaseTrainer as BaseTrainer

__all__ = ["BaseConfig", "BaseTrainer", "add_hooks", "remove_hooks"]
