"""An evaluation's folder."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from trl_vlm_halluc.errors import InputError
from trl_vlm_halluc.metrics import Tally
from trl_vlm_halluc.storage import StrPath

FORMAT_VERSION = 1
DETAILS, RESULTS, REPORT, SETTINGS = "details.json", "results.json", "report.html", "settings.json"
# The results go last, so a killed save never passes for whole.
FILES = (
    SETTINGS,
    "captions.jsonl",
    "checked.jsonl",
    "pope_*_questions.jsonl",
    "pope_*_answers.jsonl",
    "amber_responses.jsonl",
    REPORT,
    DETAILS,
    RESULTS,
)


@dataclass(frozen=True)
class Evaluation:
    """All that `compare` and the report need, so that they work without the model, the photos or the annotations."""

    results: dict[str, Any]  # as in results.json
    photos: list[dict[str, Any]]  # image_id, digest, labels, status and, if scored, the caption and its matches
    thumbnails: dict[str, str]  # JPEGs in base 64 of a sample of the photos, by digest
    chair: Tally
    pope: dict[str, Tally]  # by setting, or by AMBER's dimension
    claims: Tally | None = None  # where the captions were checked
    folder: Path | None = field(default=None, compare=False)  # where it is saved

    @property
    def settings(self) -> dict[str, Any]:
        return self.results["settings"]


def evaluation_files(evaluation: Evaluation) -> dict[str, Any]:
    """The content of each file, by name."""
    details = {
        "photos": evaluation.photos,
        "thumbnails": evaluation.thumbnails,
        "chair": _tally_json(evaluation.chair),
        "pope": {name: _tally_json(tally) for name, tally in evaluation.pope.items()},
        "claims": evaluation.claims and _tally_json(evaluation.claims),
    }
    results = {"format_version": FORMAT_VERSION, **evaluation.results}
    return {SETTINGS: evaluation.settings, DETAILS: json.dumps(details), RESULTS: results}


def load_evaluation(folder: StrPath) -> Evaluation:
    """Read what `eval` wrote."""
    try:
        results, details = (json.loads(Path(folder, name).read_bytes()) for name in (RESULTS, DETAILS))
        version = results.pop("format_version")
        if version == FORMAT_VERSION:
            pope = {name: _tally(saved) for name, saved in details["pope"].items()}
            chair, claims = _tally(details["chair"]), _tally(details["claims"]) if details.get("claims") else None
            photos, thumbnails = details["photos"], details["thumbnails"]
            return Evaluation(results, photos, thumbnails, chair, pope, claims, Path(folder).absolute())
    except (FileNotFoundError, NotADirectoryError) as error:
        raise InputError(f"{folder} is not the folder of a finished `eval`: {error.filename} is missing.") from error
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{folder} has a damaged {RESULTS} or {DETAILS} ({error}). Run `eval` again.") from error
    raise InputError(f"{folder} has format version {version}, and this release reads {FORMAT_VERSION}.")


def _tally_json(tally: Tally) -> dict[str, Any]:
    return {"names": tally.names, "image_ids": tally.image_ids, "counts": tally.counts.tolist()}


def _tally(saved: Mapping[str, Any]) -> Tally:
    return Tally(tuple(saved["names"]), tuple(saved["image_ids"]), np.array(saved["counts"]))
