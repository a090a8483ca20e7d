"""What DeepSpeed's ZeRO-3 needs from us. It shards the backbone during updates, and a rollout gathers it."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from torch import Tensor, nn
from transformers.integrations.deepspeed import unset_hf_deepspeed_config

from trl_vlm_halluc.ppo.trl_base import add_hooks, remove_hooks


def load_models_whole() -> None:
    """Given a ZeRO-3 config, transformers would shard every model as it loads: the detector and reward models too."""
    unset_hf_deepspeed_config()


def _sharded(parameters: Iterable[Tensor]) -> list[Tensor]:
    return [parameter for parameter in parameters if hasattr(parameter, "ds_id")]


def gathered(parameters: Iterable[Tensor], write: bool = False) -> AbstractContextManager[Any]:
    """Every process must enter this."""
    if not (sharded := _sharded(parameters)):
        return nullcontext()
    import deepspeed

    return deepspeed.zero.GatheredParameters(sharded, modifier_rank=0 if write else None)


@contextmanager
def unsharded(engine: nn.Module) -> Iterator[None]:
    """Inside, processes do not talk in a forward pass, so each may hit its own cache and stop at its own length."""
    if not _sharded(engine.parameters()):
        yield
        return
    with gathered(engine.parameters()):
        remove_hooks(engine)
        try:
            yield
        finally:
            add_hooks(engine)


def gather_with(module: nn.Module, parameter: Tensor) -> None:
    """Have a parameter whole during `module`'s forward pass, which reads it without calling its layer."""
    if _sharded([parameter]):
        import deepspeed

        deepspeed.zero.register_external_parameter(module, parameter)
