"""Rewards by name, for flags and recipes."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

from trl_vlm_halluc.errors import InputError, import_object, listed
from trl_vlm_halluc.rewards.claims import ClaimReward
from trl_vlm_halluc.rewards.faithful import FaithfulCaptionReward
from trl_vlm_halluc.rewards.paper import ChairReward, LengthReward, ObjectF1Reward

REWARDS: dict[str, Any] = {
    "claims": ClaimReward,
    "faithful": FaithfulCaptionReward,
    "f1": ObjectF1Reward,
    "chair": ChairReward,
    "length": LengthReward,
}


def load_rewards(
    names: Sequence[str], settings: Mapping[str, Mapping[str, Any]] | None = None, vocabulary: Any = None
) -> list[Callable[..., Any]]:
    """Each name is a key of `REWARDS` or a dotted path such as `my_module.my_reward`. `settings` are by name."""
    settings = settings or {}
    if unused := set(settings) - set(names):
        raise InputError(
            f"reward_kwargs has settings for {listed(sorted(unused))}, but the rewards are {listed(names)}."
        )
    return [_load(name, dict(settings.get(name, {})), vocabulary) for name in names]


def _load(name: str, settings: dict[str, Any], vocabulary: Any) -> Callable[..., Any]:
    reward: Any = REWARDS.get(name) or import_object(name, "reward", REWARDS)
    if not inspect.isclass(reward):
        if settings:
            raise InputError(f"The reward {name} is a function, and takes no reward_kwargs.")
        return reward
    signature = inspect.signature(reward)
    if "vocabulary" in signature.parameters:
        settings.setdefault("vocabulary", vocabulary)
    try:
        signature.bind(**settings)
    except TypeError as error:
        raise InputError(f"The reward {name} {error}. It takes {listed(signature.parameters, 20)}.") from error
    return cast(Callable[..., Any], reward(**settings))
