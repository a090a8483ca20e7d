"""The data set that `router collect` writes and `router train` reads."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import datasets

from trl_vlm_halluc.errors import InputError
from trl_vlm_halluc.models.saved import check_format
from trl_vlm_halluc.publishing import public_name
from trl_vlm_halluc.storage import Output, StrPath

FORMAT_VERSION = 1
FILES = ("data-*-of-*.arrow", "dataset_info.json", "state.json")


def save_scores(scores: datasets.Dataset, output: Output) -> datasets.Dataset:
    """The photos go into the files, so that the folder is whole wherever it is taken."""
    with output.writing() as staged:
        scores.save_to_disk(staged)
    return datasets.Dataset.load_from_disk(output.path)


def load_scores(source: datasets.Dataset | StrPath) -> tuple[datasets.Dataset, dict[str, Any]]:
    """Scores from a folder or the Hub, and the settings that they were collected with."""
    scores = source
    if not isinstance(scores, datasets.Dataset):
        try:
            is_folder = Path(source).is_dir()
            scores = datasets.load_from_disk(source) if is_folder else datasets.load_dataset(str(source), split="train")
        except (OSError, ValueError) as error:
            raise InputError(f"{source} is not the folder or Hub id of a finished `router collect`: {error}") from error
    if not {"image", "image_id", "objects", "scores", "settings"} <= set(scores.column_names) or not len(scores):
        raise InputError("These are not the scores of `router collect`, or there are none.")
    # They are a column, because nothing else stays with a data set on the Hub.
    settings, *others = map(json.loads, set(scores["settings"]))
    if others:
        raise InputError("These scores were collected with different models or settings. Train on one kind.")
    check_format(settings, FORMAT_VERSION, "The data set of scores")
    return scores, settings


def push_scores(scores: datasets.Dataset | StrPath, repo_id: str, private: bool = True) -> None:
    """Upload scores with no local path. They hold the photos, so the repository is private unless you say otherwise."""
    dataset, settings = load_scores(scores)
    text = json.dumps(public_settings(settings))
    dataset = dataset.remove_columns("settings").add_column("settings", [text] * len(dataset))
    dataset.push_to_hub(repo_id, split="train", private=private)


def public_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    localiser = settings["localiser"] | {"localiser": public_name(settings["localiser"]["localiser"])}
    return {**settings, "model": public_name(settings["model"]), "localiser": localiser}
