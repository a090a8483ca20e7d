"""The rows of the paper's table. Each is a way of picking, among the replies under every prompt, the one to score."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from trl_vlm_halluc.bbvpe.asking import is_right
from trl_vlm_halluc.data import ImageId
from trl_vlm_halluc.evaluation.benchmarks.pope import score_setting
from trl_vlm_halluc.evaluation.pipeline import Replies
from trl_vlm_halluc.evaluation.questions import QuestionSets
from trl_vlm_halluc.metrics import Tally, match_objects
from trl_vlm_halluc.objects import Vocabulary

BASELINE, RANDOM, BEST_FIXED, ROUTER = "baseline", "random", "best fixed", "router"
FORCED, ORACLE, HELD_OUT_ORACLE = "router, made to draw", "oracle", "held-out oracle"

Question = Mapping[str, Any]  # a row of `QuestionSets`
Choices = Mapping[str, Mapping[ImageId, str]]  # each row's prompt for each image


def random_choices(image_ids: Iterable[ImageId], prompts: Sequence[str], seed: int) -> dict[ImageId, str]:
    """Among the prompts that draw something."""
    return {image_id: random.Random(f"{seed} {image_id}").choice(prompts[1:]) for image_id in image_ids}


def right_answers(questions: Iterable[Question], answers: Replies) -> defaultdict[ImageId, Counter[str]]:
    """For each image, how many of these questions each prompt got right."""
    right: defaultdict[ImageId, Counter[str]] = defaultdict(Counter)
    for image_id, text, label in {(row["image"], row["text"], row["label"]) for row in questions}:
        right[image_id].update(name for name, reply in answers[image_id, text].items() if is_right(reply, text, label))
    return right


def _halves(questions: Sequence[Question], seed: int) -> dict[tuple[ImageId, str], int]:
    """Each image's distinct questions in two halves, with "yes" and "no" spread evenly over them."""
    groups = defaultdict(set)
    for row in questions:
        groups[row["image"], row["label"]].add(row["text"])
    halves: dict[tuple[ImageId, str], int] = {}
    for (image_id, label), texts in groups.items():
        rng = random.Random(f"{seed} {image_id} {label}")
        shuffled = rng.sample(sorted(texts), len(texts))
        halves |= {(image_id, text): index % 2 for index, text in enumerate(shuffled, rng.randrange(2))}
    return halves


def pope_rows(
    sets: QuestionSets, answers: Replies, choices: Choices, prompts: Sequence[str], seed: int
) -> dict[str, dict[str, Tally]]:
    """By setting and row. Of equally good prompts an oracle takes the first, which is none."""
    everything = [row for rows in sets.values() for row in rows]
    half = _halves(everything, seed)
    by_half = [right_answers((r for r in everything if half[r["image"], r["text"]] == h), answers) for h in (0, 1)]

    def held_out(row: Question) -> str:
        """Chosen on the other half, so every question is scored, and none by a choice that saw its answer."""
        return max(prompts, key=by_half[1 - half[row["image"], row["text"]]][row["image"]].__getitem__)

    def tally(rows: Sequence[Question], chosen: Iterable[str]) -> Tally:
        keys = [(row["image"], row["text"]) for row in rows]
        return score_setting(rows, {key: answers[key][prompt] for key, prompt in zip(keys, chosen, strict=True)}).tally

    tables = {}
    for setting, rows in sets.items():
        right = right_answers(rows, answers)
        picks = {name: [own[row["image"]] for row in rows] for name, own in choices.items()}
        picks[ORACLE] = [max(prompts, key=right[row["image"]].__getitem__) for row in rows]
        picks[HELD_OUT_ORACLE] = list(map(held_out, rows))
        tables[setting] = {name: tally(rows, chosen) for name, chosen in picks.items()}
    return tables


def caption_oracle(
    captions: Mapping[str, str], objects: Sequence[str], uncertain: Sequence[str], vocabulary: Vocabulary
) -> str:
    """The prompt whose caption invents the fewest objects and, of those, names the most."""
    matches = {prompt: match_objects(caption, objects, vocabulary, uncertain) for prompt, caption in captions.items()}
    return min(matches, key=lambda prompt: (len(matches[prompt].invented), -len(matches[prompt].true)))
