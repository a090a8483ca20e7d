"""TRL's private base classes, imported in this one place. Its removed `PPOTrainer` derived from the same ones."""

from trl.trainer.base_config import _BaseConfig as BaseConfig
from trl.trainer.base_trainer import _BaseTrainer as BaseTrainer

__all__ = ["BaseConfig", "BaseTrainer"]
