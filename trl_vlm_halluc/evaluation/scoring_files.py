"""CHAIR and POPE on files: join captions with annotations and answers with questions, by id."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from trl_vlm_halluc import data, metrics
from trl_vlm_halluc.data.annotations import AnnotationPaths
from trl_vlm_halluc.data.records import read_answer_rows
from trl_vlm_halluc.evaluation.annotated import labels_for, match_rows
from trl_vlm_halluc.evaluation.pope_files import join_own_labels, join_questions
from trl_vlm_halluc.metrics.pope import PopeSettings
from trl_vlm_halluc.objects import VocabularySource
from trl_vlm_halluc.storage import Output, StrPath


def score_chair_file(
    captions: StrPath,
    annotations: AnnotationPaths | None = None,
    *,
    images: StrPath | None = None,
    column: str | None = None,
    protocol: str = "default",
    vocabulary: VocabularySource = None,
    synonyms: StrPath | None = None,
    **detector_options: Any,
) -> metrics.ChairResult:
    """CHAIR of a caption file, in which a photo may have several captions.

    The protocol also reads the annotations' reference captions, as published. Without annotations, a detector labels
    the photos in `images`. `detector_options` are `detector`, `threshold` and `uncertain_threshold`.
    """
    rows = data.read_caption_rows(captions, column)
    finder = metrics.load_protocol(protocol, vocabulary, synonyms)
    known = labels_for(rows, annotations, images, finder, **detector_options)
    return score_rows(rows, match_rows(rows, known, captions), known)


def score_rows(
    rows: Sequence[data.CaptionRow], image_ids: Sequence[data.ImageId], known: data.Annotations
) -> metrics.ChairResult:
    labels = {key: (known.objects(key), known.uncertain_objects(key)) for key in set(image_ids)}
    result = metrics.score_chair(
        [row.text for row in rows],
        [labels[key][0] for key in image_ids],
        image_ids,
        uncertain=[labels[key][1] for key in image_ids],
        names=[row.written_id for row in rows],
        vocabulary=known.vocabulary,
    )
    result.unknown_labels.update(known.unknown_labels.most_common())
    return result


def score_pope_file(answers: StrPath, questions: StrPath, *, column: str | None = None) -> metrics.PopeResult:
    """POPE of an answer file, which must answer all of these questions. Its other answers are set aside."""
    scored = score_pope_settings(answers, [questions], column=column)
    (result,) = scored.settings.values()
    return replace(result, set_aside=scored.set_aside)


def score_pope_settings(
    answers: StrPath, questions: Sequence[StrPath] = (), *, column: str | None = None
) -> PopeSettings:
    """POPE for each question file, and their mean. With none, the answer file must hold its labels, as a log does."""
    rows = read_answer_rows(answers, column)
    joined = join_questions(rows, answers, questions) if questions else join_own_labels(rows, answers)
    settings = {}
    for name, (asked, given) in joined.items():
        result = metrics.score_pope(
            [given[key].text for key in asked],
            [question.label for question in asked.values()],
            [f"question {key}" if question.image is None else question.image for key, question in asked.items()],
            [question.text for question in asked.values()],
        )
        settings[name] = replace(result, set_aside=len(given) - len(asked))
    used = {id(given[key]) for asked, given in joined.values() for key in asked}  # settings may share an answer
    return PopeSettings(settings, len(rows) - len(used))


def write_pope_questions(
    annotations: AnnotationPaths,
    output_dir: StrPath,
    *,
    vocabulary: VocabularySource = None,
    num_images: int | None = 500,
    objects_per_image: int = 3,
    seed: int = 0,
    overwrite: bool = False,
) -> list[Path]:
    """Write random.jsonl, popular.jsonl and adversarial.jsonl. Other questions are replaced only with `overwrite`."""
    names = [f"{setting}.jsonl" for setting in metrics.POPE_SETTINGS]
    sources = [annotations] if isinstance(annotations, str | os.PathLike) else annotations
    output = Output(output_dir, "questions", files=names, inputs=[*sources, vocabulary], overwrite=overwrite)
    known = data.load_annotations(annotations, vocabulary)
    sets = metrics.build_pope_questions(
        {image_id: known.objects(image_id) for image_id in known},
        {image_id: known.uncertain_objects(image_id) for image_id in known},
        num_images=num_images,
        objects_per_image=objects_per_image,
        seed=seed,
    )
    files = {
        f"{setting}.jsonl": [
            {**row, "image": known[row["image"]].file_name or row["image"], "image_id": row["image"]} for row in rows
        ]
        for setting, rows in sets.items()
    }
    with output.claim({"its questions": files}).writing() as staged:
        for name, rows in files.items():
            data.write_jsonl(staged / name, rows)
    return [Path(output_dir, name) for name in files]
