"""Run a model on a benchmark, compare runs and report."""

lazy from .caption_files import compare_captions
lazy from .captioning import caption_images
lazy from .cceval import score_cceval
lazy from .checking import CheckResult, check_captions
lazy from .comparison import Comparison, compare_evaluations
lazy from .judge import judge_captions
lazy from .quality import score_quality
lazy from .report import write_report
lazy from .run import evaluate_amber, evaluate_model
lazy from .saved import Evaluation, load_evaluation
lazy from .scoring_files import score_chair_file, score_pope_file, score_pope_settings, write_pope_questions
lazy from .table_files import write_table
lazy from .tables import ScoreTable

__all__ = [
    "CheckResult",
    "Comparison",
    "Evaluation",
    "ScoreTable",
    "caption_images",
    "check_captions",
    "compare_captions",
    "compare_evaluations",
    "evaluate_amber",
    "evaluate_model",
    "judge_captions",
    "load_evaluation",
    "score_cceval",
    "score_chair_file",
    "score_pope_file",
    "score_pope_settings",
    "score_quality",
    "write_pope_questions",
    "write_report",
    "write_table",
]
