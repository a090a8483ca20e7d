"""CHAIR, object F1, POPE, AMBER, caption quality and their intervals."""

lazy from trl_vlm_halluc.claims.listed import ObjectMatch, match_objects

lazy from .amber.files import load_amber
lazy from .amber.scoring import AmberResult, score_amber
lazy from .answers import asked_object, parse_answer
lazy from .chair import PROTOCOLS, ChairResult, chair_scores, load_protocol, score_chair
lazy from .intervals import Estimate, Tally, paired_differences
lazy from .modules import metric_path
lazy from .pope import PopeResult, score_pope
lazy from .pope_questions import POPE_SETTINGS, build_pope_questions

__all__ = [
    "POPE_SETTINGS",
    "PROTOCOLS",
    "AmberResult",
    "ChairResult",
    "Estimate",
    "ObjectMatch",
    "PopeResult",
    "Tally",
    "asked_object",
    "build_pope_questions",
    "chair_scores",
    "load_amber",
    "load_protocol",
    "match_objects",
    "metric_path",
    "paired_differences",
    "parse_answer",
    "score_amber",
    "score_chair",
    "score_pope",
]
