"""The POPE questions that an evaluation asks: built from its labels, or read from files."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import datasets

from trl_vlm_halluc.data import ImageId, read_questions
from trl_vlm_halluc.errors import InputError, listed
from trl_vlm_halluc.evaluation.photos import PhotoIndex
from trl_vlm_halluc.metrics import POPE_SETTINGS, build_pope_questions
from trl_vlm_halluc.storage import StrPath

# For each setting, rows with `question_id`, `image` (the data set's id), `text` and `label`.
QuestionSets = Mapping[str, list[dict[str, Any]]]


def question_sets(
    dataset: datasets.Dataset, pope: bool | StrPath | Sequence[StrPath], seed: int
) -> tuple[QuestionSets, list[str]]:
    """The questions, and notes on any that cannot be asked."""
    if not pope:
        return {}, []
    if pope is not True:
        return _from_files(dataset, question_files(pope))
    try:
        return build_pope_questions(*labels_by_image(dataset), seed=seed), []
    except InputError as error:  # too few photos, which is no reason to withhold CHAIR
        return {}, [f"POPE was skipped. {error}"]


def question_files(pope: bool | StrPath | Sequence[StrPath]) -> Sequence[StrPath]:
    if isinstance(pope, str | os.PathLike):
        return [pope]
    return pope if isinstance(pope, Sequence) else []


def distinct_questions(sets: QuestionSets) -> defaultdict[ImageId, list[str]]:
    """What to ask about each photo. A question that the settings share is asked once."""
    asked = defaultdict(list)
    for image_id, text in dict.fromkeys((row["image"], row["text"]) for rows in sets.values() for row in rows):
        asked[image_id].append(text)
    return asked


def labels_by_image(dataset: datasets.Dataset) -> tuple[dict[ImageId, list[str]], dict[ImageId, list[str]]]:
    """The objects in each photo, and those that are uncertain."""
    present, uncertain = (
        dict(zip(dataset["image_id"], dataset[name], strict=True)) if name in dataset.column_names else {}
        for name in ("objects", "uncertain_objects")
    )
    return present, {key: sorted(uncertain.get(key) or ()) for key in present}


def _from_files(dataset: datasets.Dataset, paths: Sequence[StrPath]) -> tuple[QuestionSets, list[str]]:
    index = PhotoIndex(dataset)
    sets: dict[str, list[dict[str, Any]]] = {}
    notes = []
    for path in paths:
        questions = read_questions(path)
        if bare := [key for key, question in questions.items() if question.image is None or not question.text]:
            raise InputError(f"{path} has questions without an image or a text: {listed(bare)}.")
        images = [question.image for question in questions.values()]
        rows = [
            {"question_id": key, "image": index.ids[row], "text": question.text, "label": question.label}
            for (key, question), row in zip(questions.items(), index.find(images), strict=True)
            if row is not None
        ]
        if not rows:
            raise InputError(f"{path} asks about none of these photos, but about {listed(dict.fromkeys(images), 3)}.")
        if len(rows) < len(questions):
            notes.append(
                f"Only {len(rows)} of the {len(questions)} questions in {Path(path).name} are about these photos, "
                "so the scores cannot be compared with those on the whole file."
            )
        stem = Path(path).stem
        name = next((setting for setting in POPE_SETTINGS if setting in stem and setting not in sets), stem)
        if name in sets:
            raise InputError(f"Two question files are called {stem}. Rename one.")
        sets[name] = rows
    return sets, notes
