"""Black-box visual prompt engineering (Woo et al., 2025): mark a picture's objects in the way that suits a model."""

lazy from .applying import RoutedClient, apply_router
lazy from .collecting import collect_scores
lazy from .evaluating import RouterReport, evaluate_router
lazy from .localisers import Localiser
lazy from .router import Router
lazy from .scores import push_scores
lazy from .settings import LocaliserConfig, RouterConfig
lazy from .training import train_router
lazy from .visual_prompts import VISUAL_PROMPTS, Box, mark

__all__ = [
    "VISUAL_PROMPTS",
    "Box",
    "Localiser",
    "LocaliserConfig",
    "RoutedClient",
    "Router",
    "RouterConfig",
    "RouterReport",
    "apply_router",
    "collect_scores",
    "evaluate_router",
    "mark",
    "push_scores",
    "train_router",
]
