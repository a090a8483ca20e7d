"""CHAIR and POPE on files: join captions with annotations and answers with questions, by id."""

import os
from pathlib import Path

from trl_vlm_halluc import data, metrics
from trl_vlm_halluc.data.annotations import AnnotationPaths
from trl_vlm_halluc.data.files import parse_json, read_text
from trl_vlm_halluc.errors import InputError, listed
from trl_vlm_halluc.objects import VocabularySource, load_vocabulary
from trl_vlm_halluc.storage import Output, StrPath


def score_chair_file(
    captions: StrPath,
    annotations: AnnotationPaths,
    *,
    protocol: str = "default",
    vocabulary: VocabularySource = None,
    synonyms: StrPath | None = None,
) -> metrics.ChairResult:
    """CHAIR of a caption file. The protocol also reads the annotations' reference captions, as published."""
    texts = data.read_captions(captions)
    finder = metrics.load_protocol(protocol, vocabulary, synonyms)
    known = data.load_annotations(annotations, finder)
    image_ids = known.match(texts, captions)
    objects = [known.objects(image_id) for image_id in image_ids]
    result = metrics.score_chair(list(texts.values()), objects, image_ids, vocabulary=finder)
    result.unknown_labels.update(known.unknown_labels.most_common())
    return result


def score_pope_file(answers: StrPath, questions: StrPath) -> metrics.PopeResult:
    """POPE of an answer file, which must answer exactly these questions."""
    asked, given = data.read_questions(questions), data.read_answers(answers)
    if missing := [key for key in asked if key not in given]:
        raise InputError(
            f"{answers} is incomplete: it answers {len(asked) - len(missing)} of the {len(asked)} questions in "
            f"{questions}. {len(missing)} question ids are missing: {listed(missing)}."
        )
    if unknown := [key for key in given if key not in asked]:
        raise InputError(
            f"{answers} has {len(unknown)} question ids that are unknown to {questions}: {listed(unknown)}."
        )
    if others := [key for key, text in _prompts(answers).items() if key in asked and _differ(text, asked[key].text)]:
        raise InputError(
            f"{answers} answers another set of questions than {questions}: {len(others)} of its prompts ask about "
            f"another object. Question ids: {listed(others)}."
        )
    return metrics.score_pope(
        [given[key] for key in asked],
        [question.label for question in asked.values()],
        [f"question {key}" if question.image is None else question.image for key, question in asked.items()],
        [question.text for question in asked.values()],
    )


def _prompts(answers: StrPath) -> dict[data.ImageId, str]:
    """The questions that a JSON answer file repeats. POPE's sets share their ids, so only these tell them apart."""
    text = read_text(answers)
    values = parse_json(text, answers) if text.lstrip().startswith(("{", "[")) else []
    records = [record for value in values for record in (value if isinstance(value, list) else [value])]
    return {
        data.normalize_id(record["question_id"]): prompt
        for record in records
        if isinstance(record, dict) and "question_id" in record
        if isinstance(prompt := record.get("prompt", record.get("question")), str)
    }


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
