"""CHAIR and POPE on files: join captions with annotations and answers with questions, by id."""

import os
from pathlib import Path

from trl_vlm_halluc import data, metrics
from trl_vlm_halluc.data.annotations import AnnotationPaths
from trl_vlm_halluc.data.records import read_answer_rows
from trl_vlm_halluc.errors import InputError, listed
from trl_vlm_halluc.objects import VocabularySource, load_vocabulary
from trl_vlm_halluc.storage import Output, StrPath


def score_chair_file(
    captions: StrPath,
    annotations: AnnotationPaths,
    *,
    column: str | None = None,
    protocol: str = "default",
    vocabulary: VocabularySource = None,
    synonyms: StrPath | None = None,
) -> metrics.ChairResult:
    """CHAIR of a caption file. The protocol also reads the annotations' reference captions, as published."""
    rows = data.read_caption_rows(captions, column)
    finder = metrics.load_protocol(protocol, vocabulary, synonyms)
    known = data.load_annotations(annotations, finder)
    image_ids = known.match([row.image_id for row in rows], captions)
    result = metrics.score_chair(
        [row.text for row in rows],
        [known.objects(image_id) for image_id in image_ids],
        image_ids,
        uncertain=[known.uncertain_objects(image_id) for image_id in image_ids],
        names=[row.written_id for row in rows],
        vocabulary=finder,
    )
    result.unknown_labels.update(known.unknown_labels.most_common())
    return result


def score_pope_file(answers: StrPath, questions: StrPath, *, column: str | None = None) -> metrics.PopeResult:
    """POPE of an answer file, which must answer exactly these questions."""
    asked, given = data.read_questions(questions), read_answer_rows(answers, column)
    if missing := [key for key in asked if key not in given]:
        raise InputError(
            f"{answers} is incomplete: it answers {len(asked) - len(missing)} of the {len(asked)} questions in "
            f"{questions}. {len(missing)} question ids are missing: {listed(missing)}."
        )
    if unknown := [key for key in given if key not in asked]:
        raise InputError(
            f"{answers} has {len(unknown)} question ids that are unknown to {questions}: {listed(unknown)}."
        )
    # POPE's sets share their ids, so only the questions that the file repeats tell them apart.
    if others := [key for key, row in given.items() if row.question and _differ(row.question, asked[key].text)]:
        raise InputError(
            f"{answers} answers another set of questions than {questions}: {len(others)} of its prompts ask about "
            f"another object. Question ids: {listed(others)}."
        )
    return metrics.score_pope(
        [given[key].text for key in asked],
        [question.label for question in asked.values()],
        [f"question {key}" if question.image is None else question.image for key, question in asked.items()],
        [question.text for question in asked.values()],
    )


def _differ(prompt: str, question: str) -> bool:
    """Whether the two ask about different classes. A typo makes no class, and so no difference."""
    if prompt == question:
        return False
    classes = {load_vocabulary().canonical(metrics.asked_object(text) or "") for text in (prompt, question)}
    return len(classes - {None}) == 2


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
