"""`check`: a file of captions beside their photos, to verdicts and fixed captions."""

import json
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from trl_vlm_halluc.claims import CheckedCaption, Extractor, Verdict
from trl_vlm_halluc.claims.replies import non_answer
from trl_vlm_halluc.claims.verdicts import DEFAULT_STRICTNESS
from trl_vlm_halluc.clients import resuming
from trl_vlm_halluc.data import Annotations, ImageId, ImageIndex, load_annotations, normalize_id, write_jsonl
from trl_vlm_halluc.data.annotations import AnnotationPaths
from trl_vlm_halluc.data.files import write_csv
from trl_vlm_halluc.data.ids import ids_from_names
from trl_vlm_halluc.data.photos import check_photos, find_photos
from trl_vlm_halluc.data.records import CaptionRow, read_caption_rows
from trl_vlm_halluc.errors import InputError, listed
from trl_vlm_halluc.evaluation.check_report import check_page
from trl_vlm_halluc.evaluation.tables import ScoreTable, claims_table
from trl_vlm_halluc.metrics.claim_counts import claim_counts, unchecked_share
from trl_vlm_halluc.objects import VocabularySource
from trl_vlm_halluc.processes import is_main_process
from trl_vlm_halluc.storage import Output, StrPath
from trl_vlm_halluc.verifiers import Caption, Checker
from trl_vlm_halluc.verifiers.labels import LabelVerifier
from trl_vlm_halluc.verifiers.load import VerifierSource

type Captions = StrPath | Mapping[Any, str] | Iterable[tuple[Any, str]]


@dataclass(frozen=True)
class CheckResult:
    captions: list[CheckedCaption]  # one for each row of the input, in its order
    settings: dict[str, Any]  # the verifier, the extractor and the strictness

    @property
    def table(self) -> ScoreTable:
        return claims_table(self.settings["verifier"], {"mean": claim_counts(self.captions)})

    def summary(self) -> dict[str, Any]:
        """What `check --json` prints."""
        return {
            **self.settings,
            "captions": len(self.captions),
            "changed": sum(bool(caption.distinct(Verdict.FALSE)) for caption in self.captions),
            "skipped": dict(Counter(caption.skipped for caption in self.captions if caption.skipped)),
            "unchecked_share": unchecked_share(self.captions),
            **claim_counts(self.captions).summary(),
        }

    @property
    def headline(self) -> str:
        summary = self.summary()
        skipped = listed(f"{count} {reason}" for reason, count in summary["skipped"].items())
        return (
            f"{summary['changed']} of {summary['captions']} captions have a claim that is probably false. "
            f"{summary['unchecked_share']:.0%} of the words went unchecked."
            + (skipped and f" Not checked at all: {skipped}.")
        )

    def __str__(self) -> str:
        return f"{self.table}\n\n{self.headline}"


def check_captions(
    captions: Captions,
    images: StrPath,
    output: StrPath | None = None,
    *,
    report: StrPath | None = None,
    annotations: AnnotationPaths | None = None,
    vocabulary: VocabularySource = None,
    verifier: VerifierSource = None,
    extractor: Extractor | str | None = None,
    strictness: float = DEFAULT_STRICTNESS,
    column: str | None = None,
    overwrite: bool = False,
    **client_options: Any,
) -> CheckResult:
    """Find each caption's false claims, and write it again without them. Called again after a stop, it resumes.

    Args:
        captions: A caption file, `{file name: caption}`, or such pairs. A photo may have several.
        images: The folder of the photos. Those that no caption names are not read.
        output: JSON Lines, or CSV if it is named so.
        report: An HTML page with each photo beside its caption and the fix, worst first.
        annotations: Labels. They settle claims about the classes of `vocabulary`, and `verifier` judges the rest.
        verifier: See `verifiers.load_verifier`. By default SmolVLM-500M, on this machine.
        extractor: What finds the claims: a spaCy pipeline (the default), an API model, or your own.
        strictness: From 0 to 1. Higher catches more false claims, and loses more true ones.
        column: The captions' field, where the file has several that could be it.
        client_options: For an API model, as in `load_client`.
    """
    rows, paths = _rows(captions, column), find_photos(images)
    inputs = [captions, vocabulary, extractor, *_several(annotations), *_several(verifier), *paths.values()]
    file, page = (Output(path, "check", inputs=inputs, overwrite=overwrite) for path in (output, report))
    if output and report and Path(output).resolve() == Path(report).resolve():
        raise InputError("--output and --report name the same file.")

    known = load_annotations(annotations, vocabulary) if annotations else None
    names, labels = _photo_names(rows, list(paths), known, images)
    distinct = list(dict.fromkeys(names))
    digests = [photo.digest for photo in check_photos(distinct, [paths[name] for name in distinct])]
    checker = Checker(verifier, extractor, strictness, labels=labels, vocabulary=vocabulary, **client_options)

    job = checker.settings | {"captions": rows, "photos": digests, "labels": labels and labels.labels}
    page.claim(job)
    with resuming(file.claim(job)):
        checked = checker.check([Caption(row.text, paths[name], name) for row, name in zip(rows, names, strict=True)])
        as_written = [replace(own, image_id=row.written_id) for own, row in zip(checked, rows, strict=True)]
        result = CheckResult(as_written, checker.settings)
        if output and is_main_process():
            with file.writing() as staged:
                _write(staged, result.captions)
        if report and is_main_process():
            page.write(check_page(result, [paths[name] for name in names]))
    return result


def _several(value: Any) -> Sequence[Any]:
    return value if isinstance(value, list | tuple) else [value]


def _rows(captions: Captions, column: str | None) -> list[CaptionRow]:
    if isinstance(captions, str | os.PathLike):
        rows = read_caption_rows(captions, column)
    else:
        pairs = captions.items() if isinstance(captions, Mapping) else captions
        named = ((os.fspath(key) if isinstance(key, os.PathLike) else key, text) for key, text in pairs)
        rows = [CaptionRow(key, normalize_id(key), text) for key, text in named]
    if not_text := [row.written_id for row in rows if not isinstance(row.text, str)]:
        raise InputError(f"The captions of these photos are not text: {listed(not_text)}.")
    if all(reasons := [non_answer(row.text) for row in rows]):
        raise InputError(f"There is no English caption to check ({listed(dict.fromkeys(reasons)) or 'no rows'}).")
    return rows


def _photo_names(
    rows: Sequence[CaptionRow], names: Sequence[str], known: Annotations | None, folder: StrPath
) -> tuple[list[str], LabelVerifier | None]:
    """Each row's photo, and the labels by that name. With annotations, a row may go by their ids."""
    keys = list(dict.fromkeys(row.image_id for row in rows))
    by_id = dict(zip(ids_from_names(names), names, strict=True))
    index = ImageIndex(by_id)
    found: dict[ImageId, ImageId | None] = dict(zip(keys, index.resolve(keys), strict=True))
    for key, image_id in zip(keys, known.index.resolve(keys), strict=True) if known else ():
        if known and image_id == key and (file_name := known[key].file_name):
            found[key] = index.by_name(file_name)
    photos = {key: by_id[own] for key, own in found.items() if own is not None}
    if missing := [key for key in keys if key not in photos]:
        raise InputError(
            f"{len(missing)} of {len(keys)} photos are not in {folder}, or their name fits several: {listed(missing)}."
        )
    if known is None:
        return [photos[row.image_id] for row in rows], None
    known.report_unknown_labels()
    distinct = list(dict.fromkeys(photos.values()))
    ids = zip(distinct, known.match_files(distinct, folder), strict=True)
    labels: dict[ImageId, Any] = {name: (known.objects(key), known.uncertain_objects(key)) for name, key in ids}
    return [photos[row.image_id] for row in rows], LabelVerifier(labels, known.vocabulary)


def _write(path: Path, captions: Sequence[CheckedCaption]) -> None:
    if path.suffix.lower() != ".csv":
        write_jsonl(path, (caption.row() for caption in captions))
        return
    table = [("image_id", "caption", "fixed", "false_statements", "skipped", "claims")]
    for caption in captions:
        row, false = caption.row(), " ".join(own.claim.statement for own in caption.distinct(Verdict.FALSE))
        cells = (row["image_id"], row["caption"], row["fixed"], false, caption.skipped or "", json.dumps(row["claims"]))
        table.append(cells)
    write_csv(path, table)
