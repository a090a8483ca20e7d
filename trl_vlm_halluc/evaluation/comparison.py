"""Evaluations side by side, where that is fair."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from trl_vlm_halluc.claims.replies import non_answer
from trl_vlm_halluc.errors import InputError, listed
from trl_vlm_halluc.evaluation.equal_recall import Curve, at_equal_recall
from trl_vlm_halluc.evaluation.saved import Evaluation, load_evaluation
from trl_vlm_halluc.evaluation.tables import ScoreTable, claims_table
from trl_vlm_halluc.metrics import Tally
from trl_vlm_halluc.storage import Output, StrPath


@dataclass(frozen=True)
class Comparison:
    """The first evaluation is the baseline. With only one, this is just its scores."""

    evaluations: dict[str, Evaluation]
    image_ids: set[str]  # the photos that all of them captioned
    chair: ScoreTable
    pope: dict[str, ScoreTable]
    notes: list[str]  # what a reader must know to read the numbers rightly
    claims: ScoreTable | None = None  # where one verifier checked them all
    curves: dict[str, Curve] = field(default_factory=dict)  # the scores as the captions are cut shorter
    equal_recall: ScoreTable | None = None
    inputs: Sequence[object] = ()  # the files that it was read from

    @property
    def tables(self) -> list[ScoreTable]:
        return [self.chair, *filter(None, [self.equal_recall, self.claims]), *self.pope.values()]

    def output(self, path: StrPath, overwrite: bool) -> Output:
        """The guard of a report or a table."""
        output = Output(path, "compare", inputs=self.inputs, overwrite=overwrite)
        return output.claim({"evaluations": [evaluation.settings for evaluation in self.evaluations.values()]})

    def summary(self) -> dict[str, Any]:
        """What `compare --json` prints."""
        return {
            "settings": {name: evaluation.settings for name, evaluation in self.evaluations.items()},
            "chair": self.chair.summary(),
            "equal_recall": self.equal_recall and self.equal_recall.summary(),
            "curves": {name: curve.points for name, curve in self.curves.items()},
            "pope": {name: table.summary() for name, table in self.pope.items()},
            "claims": self.claims and self.claims.summary(),
            "notes": self.notes,
        }

    def __str__(self) -> str:
        return "\n\n".join([*map(str, self.tables), *(f"Note: {note}" for note in self.notes)])


def compare_evaluations(evaluations: Sequence[StrPath] | Mapping[str, Evaluation]) -> Comparison:
    """Compare `eval`'s folders, or named evaluations, with the first. Other photos, labels or protocols are refused."""
    if not isinstance(evaluations, Mapping):
        evaluations = dict(zip(short_names(evaluations), map(load_evaluation, evaluations), strict=True))
    (first_name, first), *others = evaluations.items()
    notes = [f"{name}: {note}" for name, evaluation in evaluations.items() for note in evaluation.results["notes"]]
    for name, other in others:
        _check_comparable(f"{first_name} and {name}", first, other)
        notes += [
            f"{first_name} and {name} differ in {key}: {first.settings[key]!r} and {other.settings[key]!r}."
            for key in ("prompt", "hard_prompts", "max_new_tokens")
            if first.settings.get(key) != other.settings.get(key)
        ]

    older = [name for name, evaluation in evaluations.items() if "uncertain" not in evaluation.photos[0]]
    if 0 < len(older) < len(evaluations):
        notes.append(
            f"An earlier release scored {listed(older)}. It counted an object that a detector doubted as invented, and "
            "read some captions differently. Run `eval` again for a fair comparison."
        )

    image_ids = set.intersection(*map(_captioned, evaluations.values()))
    if not image_ids:
        raise InputError("No photo has a caption in all of these evaluations.")
    photos = len({photo["image_id"] for photo in first.photos} if others else first.chair.image_ids)
    if len(image_ids) < photos:
        notes.append(f"Captions are compared on the {len(image_ids)} of {photos} photos that all captioned.")
    chair = ScoreTable.of(
        f"Captions ({first.settings['protocol']} protocol)",
        {name: _restricted(evaluation.chair, image_ids) for name, evaluation in evaluations.items()},
    )
    to_cut = evaluations if others and "recall" in chair.names else {}  # AMBER's Cover is counted by other rules
    curves = {name: Curve.of(scored_captions(own, image_ids)) for name, own in to_cut.items()}
    cut = at_equal_recall(curves) if curves else {}
    equal_recall = ScoreTable.of("Captions cut to equal recall", cut) if cut else None
    if apart := [name for name in curves if name not in cut]:
        stand_in = f" At equal recall, differences are from {next(iter(cut))}." if cut and first_name in apart else ""
        notes.append(f"No cut at a sentence end gives {listed(apart)} the same recall as the others.{stand_in}")

    pope, benchmark = {}, first.settings.get("benchmark", "POPE")
    for setting in dict.fromkeys(setting for evaluation in evaluations.values() for setting in evaluation.pope):
        if len({evaluation.settings["pope"].get(setting) for evaluation in evaluations.values()}) > 1:
            notes.append(f"{benchmark} {setting} is left out: not all were asked the same questions.")
        else:
            tallies = {name: evaluation.pope[setting] for name, evaluation in evaluations.items()}
            pope[setting] = ScoreTable.of(f"{benchmark} {setting}", tallies)

    checked = {name: _restricted(own.claims, image_ids) for name, own in evaluations.items() if own.claims}
    checks = [own.settings.get("check", {}) | {"verifier": None} for own in evaluations.values()]  # by fingerprint
    claims = None
    if len(checked) == len(evaluations) and all(check == checks[0] for check in checks):
        claims = claims_table(first.settings["check"]["verifier"], checked)
    elif checked:
        notes.append("Claims are left out: not all were checked, with the same verifier, extractor and strictness.")
    folders = [evaluation.folder for evaluation in evaluations.values()]
    return Comparison(dict(evaluations), image_ids, chair, pope, notes, claims, curves, equal_recall, folders)


def scored_captions(evaluation: Evaluation, image_ids: set[str]) -> list[dict[str, Any]]:
    """The captions of these photos with their matches. A photo may have several."""
    return [photo for photo in evaluation.photos if "mentions" in photo and str(photo["image_id"]) in image_ids]


def short_names(paths: Sequence[StrPath]) -> list[str]:
    """As few of the paths' last parts as tell them apart."""
    parts = [Path(os.path.abspath(path)).parts for path in paths]
    for depth in range(1, max(map(len, parts), default=0) + 1):
        names = ["/".join(own[-depth:]) for own in parts]
        if len(set(names)) == len(names):
            return names
    return [f"{own[-1]} ({number})" for number, own in enumerate(parts, 1)]


def _check_comparable(pair: str, first: Evaluation, other: Evaluation) -> None:
    ours, theirs = ({str(photo["image_id"]): photo for photo in side.photos} for side in (first, other))
    if unshared := sorted(ours.keys() ^ theirs.keys()):
        raise InputError(f"{pair} are on different images. Only one of them has: {listed(unshared)}.")
    if changed := [key for key in ours if ours[key]["digest"] != theirs[key]["digest"]]:
        raise InputError(f"{pair} are on different images. The same id has other pixels in: {listed(changed)}.")
    if first.settings["protocol"] != other.settings["protocol"]:
        raise InputError(
            f"{pair} were scored by different protocols: {first.settings['protocol']} and {other.settings['protocol']}."
        )
    if first.settings["vocabulary"] != other.settings["vocabulary"]:
        raise InputError(f"{pair} were scored with different vocabularies.")
    if relabelled := [key for key in ours if _labels_differ(ours[key], theirs[key])]:
        raise InputError(f"{pair} were scored against different labels, for example on: {listed(relabelled)}.")


def _labels_differ(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> bool:
    return any(ours[key] != theirs[key] for key in ("objects", "uncertain") if key in ours and key in theirs)


def _captioned(evaluation: Evaluation) -> set[str]:
    """The photos to compare on. An earlier release, which stored no `uncertain`, scored non-answers too."""
    older = (photo for photo in evaluation.photos if "uncertain" not in photo)
    void = {str(photo["image_id"]) for photo in older if non_answer(photo.get("caption", ""))}
    return set(evaluation.chair.image_ids) - void


def _restricted(tally: Tally, image_ids: set[str]) -> Tally:
    rows = [row for row, image_id in enumerate(tally.image_ids) if image_id in image_ids]
    return replace(tally, image_ids=tuple(tally.image_ids[row] for row in rows), counts=tally.counts[rows])
