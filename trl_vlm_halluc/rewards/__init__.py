"""Reward functions with the signature of TRL's `reward_funcs`."""

lazy from .base import Credit
lazy from .claims import ClaimReward
lazy from .faithful import FaithfulCaptionReward
lazy from .named import load_rewards
lazy from .paper import ChairReward, LengthReward, ObjectF1Reward

__all__ = [
    "ChairReward",
    "ClaimReward",
    "Credit",
    "FaithfulCaptionReward",
    "LengthReward",
    "ObjectF1Reward",
    "load_rewards",
]
