"""Evaluation during training."""

import time
from collections import defaultdict
from typing import Any

from tqdm.auto import tqdm

from trl_vlm_halluc.models.policy import Policy
from trl_vlm_halluc.objects import Vocabulary
from trl_vlm_halluc.ppo import logs
from trl_vlm_halluc.ppo.config import VLMPPOConfig
from trl_vlm_halluc.rollouts.episodes import Photos
from trl_vlm_halluc.rollouts.sampling import BaseLengths, batches
from trl_vlm_halluc.rollouts.scoring import Scorer


def greedy_metrics(
    policy: Policy, photos: Photos, scorer: Scorer, vocabulary: Vocabulary, args: VLMPPOConfig, trainer_state: Any
) -> dict[str, float]:
    """Caption each photo once, on one of the processes, and pool the figures."""
    start = time.perf_counter()
    share = range(args.process_index, len(photos), args.world_size)
    series: dict[str, list[Any]] = defaultdict(list)
    captions, labels = [], []
    base_lengths = BaseLengths(policy, photos, args.response_length, args.per_device_eval_batch_size)
    with tqdm(total=len(share), desc="Evaluating", unit="photo", leave=False, disable=args.disable_tqdm) as bar:
        for part in batches(len(share), args.per_device_eval_batch_size):
            examples = [photos.example(index, args.instructions[0]) for index in share[part]]
            images, prompts = [e.row["image"] for e in examples], [e.instruction for e in examples]
            completions = policy.generate(images, prompts, args.response_length, len(examples))
            scores = scorer(examples, completions, trainer_state, base_lengths)
            for name, values in logs.caption_series(completions, scores).items():
                series[name] += values
            captions += [completion.text for completion in completions]
            labels += [{name: e.row.get(name) for name in ("objects", "uncertain_objects")} for e in examples]
            bar.update(len(examples))
    metrics = logs.means(series) | logs.object_metrics(captions, labels, vocabulary)
    return {"reward": metrics.pop("objective/scores"), **metrics, "runtime": time.perf_counter() - start}
