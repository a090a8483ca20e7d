"""An evaluation's folder."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from trl_vlm_halluc.data import write_jsonl
from trl_vlm_halluc.errors import InputError, listed
from trl_vlm_halluc.metrics import Tally
from trl_vlm_halluc.storage import StrPath, write_text

FORMAT_VERSION = 1
SETTINGS, DETAILS, RESULTS, REPORT = "settings.json", "details.json", "results.json", "report.html"
_OUTPUTS = (RESULTS, DETAILS, REPORT, "captions.jsonl", "pope_*_questions.jsonl", "pope_*_answers.jsonl", SETTINGS)


@dataclass(frozen=True)
class Evaluation:
    """All that `compare` and the report need, so that they work without the model, the photos or the annotations."""

    results: dict[str, Any]  # as in results.json
    photos: list[dict[str, Any]]  # image_id, digest, objects, status and, if scored, the caption and its matches
    thumbnails: dict[str, str]  # JPEGs in base 64 of a sample of the photos, by digest
    chair: Tally
    pope: dict[str, Tally]

    @property
    def settings(self) -> dict[str, Any]:
        return self.results["settings"]


def _outputs(folder: Path) -> list[Path]:
    return [path for pattern in _OUTPUTS for path in folder.glob(pattern)]


def check_folder(folder: Path, settings: Mapping[str, Any]) -> None:
    """Refuse a folder whose files `save_evaluation` would replace, unless they are from this same evaluation."""
    if not (present := _outputs(folder)):
        return
    try:
        theirs = dict(json.loads((folder / SETTINGS).read_bytes()))
    except (OSError, ValueError, TypeError):
        what = f"already has {listed(path.name for path in present)}"
    else:
        # The fingerprint says which model it is. The name may be another path to the same one.
        differing = [key for key in settings if key != "model" and theirs.get(key) != settings[key]]
        if not differing:
            return
        what = f"holds another evaluation (it differs in {listed(differing)})"
    raise InputError(f"{folder} {what}. Choose another --output_dir, or give --overwrite_output_dir.")


def save_evaluation(evaluation: Evaluation, folder: Path, records: Mapping[str, Sequence[Mapping[str, Any]]]) -> None:
    """The settings go first and the results last, so a killed save can be repeated and never passes for whole."""
    for path in _outputs(folder):
        path.unlink()
    write_text(folder / SETTINGS, json.dumps(evaluation.settings, indent=2) + "\n")
    for name, rows in records.items():
        write_jsonl(folder / name, rows)
    details = {
        "photos": evaluation.photos,
        "thumbnails": evaluation.thumbnails,
        "chair": _tally_json(evaluation.chair),
        "pope": {name: _tally_json(tally) for name, tally in evaluation.pope.items()},
    }
    write_text(folder / DETAILS, json.dumps(details))
    write_text(folder / RESULTS, json.dumps({"format_version": FORMAT_VERSION, **evaluation.results}, indent=2) + "\n")


def load_evaluation(folder: StrPath) -> Evaluation:
    """Read what `eval` wrote."""
    try:
        results, details = (json.loads(Path(folder, name).read_bytes()) for name in (RESULTS, DETAILS))
        version = results.pop("format_version")
        if version == FORMAT_VERSION:
            pope = {name: _tally(saved) for name, saved in details["pope"].items()}
            return Evaluation(results, details["photos"], details["thumbnails"], _tally(details["chair"]), pope)
    except (FileNotFoundError, NotADirectoryError) as error:
        raise InputError(f"{folder} is not the folder of a finished `eval`: {error.filename} is missing.") from error
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{folder} has a damaged {RESULTS} or {DETAILS} ({error}). Run `eval` again.") from error
    raise InputError(f"{folder} has format version {version}, and this release reads {FORMAT_VERSION}.")


def _tally_json(tally: Tally) -> dict[str, Any]:
    return {"names": tally.names, "image_ids": tally.image_ids, "counts": tally.counts.tolist()}


def _tally(saved: Mapping[str, Any]) -> Tally:
    return Tally(tuple(saved["names"]), tuple(saved["image_ids"]), np.array(saved["counts"]))
