"""The figures of a rollout or an evaluation, under TRL's names where it has one, and sample captions."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean, pvariance
from typing import Any

from accelerate.utils import gather_object
from tqdm.auto import tqdm

from trl_vlm_halluc.metrics import chair_scores
from trl_vlm_halluc.metrics.text import repetition, words
from trl_vlm_halluc.models.generation import Completion
from trl_vlm_halluc.objects import Vocabulary
from trl_vlm_halluc.ppo.rollout import Outcome
from trl_vlm_halluc.ppo.run_folder import SAMPLES_FILE
from trl_vlm_halluc.rollouts.episodes import Example
from trl_vlm_halluc.rollouts.scoring import Scores

Series = Mapping[str, Sequence[Any]]


def gathered(series: Series) -> dict[str, list[Any]]:
    """Each list, joined over the processes. Nothing is padded or repeated."""
    joined: dict[str, list[Any]] = {}
    for part in gather_object([dict(series)]):
        for name, values in part.items():
            joined.setdefault(name, []).extend(values)
    return joined


def means(series: Series) -> dict[str, float]:
    return _own_means(gathered(series))


def _own_means(series: Series) -> dict[str, float]:
    return {name: fmean(values) for name, values in series.items() if values}


def caption_series(completions: Sequence[Completion], scores: Scores) -> dict[str, Any]:
    """One value a caption, for each figure that is a mean."""
    return {
        **scores.logged,
        "objective/scores": scores.totals,
        "completions/mean_length": [len(completion.token_ids) for completion in completions],
        "completions/clipped_ratio": [completion.truncated for completion in completions],
        "completions/words": [len(words(completion.text)) for completion in completions],
        "completions/repetition": [repetition(completion.text) for completion in completions],
    }


def object_metrics(
    captions: Sequence[str], rows: Sequence[Mapping[str, Any]], vocabulary: Vocabulary
) -> dict[str, float]:
    """CHAIR against the rows' `objects` and `uncertain_objects`, where they have them."""
    own = [
        (caption, row["objects"], row.get("uncertain_objects"))
        for caption, row in zip(captions, rows, strict=True)
        if row.get("objects") is not None
    ]
    if not (labelled := gather_object(own)):
        return {}
    texts, objects, uncertain = zip(*labelled, strict=True)
    scores = chair_scores(texts, objects, vocabulary, uncertain)
    return {name: scores[name] for name in ("chair_s", "chair_i", "precision", "recall", "f1", "non_answer_ratio")}


def rollout_metrics(
    examples: list[Example], outcome: Outcome, kl_coef: float, vocabulary: Vocabulary
) -> dict[str, float]:
    completions = outcome.completions
    metrics = means(
        {
            **caption_series(completions, outcome.scores),
            "objective/kl": outcome.kl.sum(1).tolist(),
            "objective/entropy": [-sum(completion.log_probs or ()) for completion in completions],
        }
    )
    metrics["objective/kl_per_token"] = metrics["objective/kl"] / metrics["completions/mean_length"]
    metrics["objective/kl_coef"] = kl_coef
    metrics["objective/non_score_reward"] = -kl_coef * metrics["objective/kl"]
    metrics["objective/rlhf_reward"] = metrics["objective/scores"] + metrics["objective/non_score_reward"]
    metrics["val/num_eos_tokens"] = sum(gather_object([not completion.truncated for completion in completions]))
    rows = [example.row for example in examples]
    return metrics | object_metrics([completion.text for completion in completions], rows, vocabulary)


def update_metrics(series: Series) -> dict[str, float]:
    """From one value a forward pass."""
    joined = gathered(series)
    ratios = joined.get("val/ratio")
    return {**_own_means(joined), "val/ratio_var": pvariance(ratios)} if ratios else {}


def log_samples(examples: list[Example], outcome: Outcome, episode: int, folder: Path, show: bool) -> None:
    """Append the rollout's captions to the run's file of samples, and show the first."""
    rows = [
        {
            "episode": episode,
            "image_id": example.row.get("image_id"),
            "prompt": example.instruction,
            "caption": completion.text,
            "objects": example.row.get("objects"),
            "reward": outcome.scores.totals[row],
            **{name: values[row] for name, values in outcome.scores.extra.items()},
        }
        for row, (example, completion) in enumerate(zip(examples, outcome.completions, strict=True))
    ]
    with (folder / SAMPLES_FILE).open("a", encoding="utf-8") as file:
        file.writelines(json.dumps(row, ensure_ascii=False, default=str) + "\n" for row in rows)
    if show:
        tqdm.write("Sample for image {image_id} (reward {reward:.2f}): {caption!r}".format(**rows[0]))
