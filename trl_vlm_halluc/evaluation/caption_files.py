"""`compare` on caption files: each is scored as an evaluation that has captions only."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from trl_vlm_halluc.data import Annotations, ImageId, read_caption_rows
from trl_vlm_halluc.data.annotations import AnnotationPaths
from trl_vlm_halluc.evaluation.annotated import labels_for, locate_photos, match_rows
from trl_vlm_halluc.evaluation.comparison import Comparison, compare_evaluations, short_names
from trl_vlm_halluc.evaluation.report import gallery_ids
from trl_vlm_halluc.evaluation.saved import Evaluation
from trl_vlm_halluc.evaluation.scoring_files import score_rows
from trl_vlm_halluc.metrics import load_protocol
from trl_vlm_halluc.objects import VocabularySource
from trl_vlm_halluc.storage import StrPath, absolute_if_local, short_digest
lazy from trl_vlm_halluc.clients.api import encode_jpeg


def compare_captions(
    captions: Sequence[StrPath],
    annotations: AnnotationPaths | None = None,
    *,
    images: StrPath | None = None,
    column: str | None = None,
    protocol: str = "default",
    vocabulary: VocabularySource = None,
    synonyms: StrPath | None = None,
    **detector_options: Any,
) -> Comparison:
    """Compare caption files of the same photos with the first. The arguments are those of `score_chair_file`.

    With `images`, the report shows the photos.
    """
    files = [read_caption_rows(path, column) for path in captions]
    finder = load_protocol(protocol, vocabulary, synonyms)
    known = labels_for((row for rows in files for row in rows), annotations, images, finder, **detector_options)
    evaluations, thumbnails = {}, dict[str, str]()
    for name, path, rows in zip(short_names(captions), captions, files, strict=True):
        image_ids = match_rows(rows, known, path)
        result = score_rows(rows, image_ids, known)
        settings = {"captions": absolute_if_local(str(path)), "protocol": protocol, "vocabulary": result.vocabulary}
        scored = result.non_answers.count(None)
        notes = []
        if scored < len(rows):
            notes.append(f"{len(rows) - scored} of {len(rows)} captions are non-answers, and are left out.")
        if scored > len(result.tally.image_ids):
            notes.append(f"Some photos have several captions. All {scored} are scored, and resampled by photo.")
        photos = [
            row | {"image_id": key, "digest": short_digest(key), "uncertain": known.uncertain_objects(key)}
            for key, row in zip(image_ids, result.per_caption(), strict=True)
        ]
        results = {"settings": settings, "chair": {"captions": scored, "vocabulary": result.vocabulary}, "notes": notes}
        evaluations[name] = Evaluation(results, photos, thumbnails, result.tally, pope={})

    comparison = compare_evaluations(evaluations)
    if images:
        thumbnails |= _thumbnails([key for key in known if str(key) in comparison.image_ids], comparison, known, images)
    sources = annotations if isinstance(annotations, list | tuple) else [annotations]
    notes = [] if annotations else ["The labels are a detector's: a real object that it missed counts as invented."]
    return replace(
        comparison, notes=notes + comparison.notes, inputs=[*captions, *sources, vocabulary, synonyms, images]
    )


def _thumbnails(keys: Sequence[ImageId], comparison: Comparison, known: Annotations, folder: StrPath) -> dict[str, str]:
    shown = gallery_ids(comparison)
    names = {key: known[key].file_name or key for key in keys if str(key) in shown}
    photos = locate_photos(names.values(), folder)
    return {short_digest(key): encode_jpeg(photos[name][1], max_side=400, quality=75) for key, name in names.items()}
