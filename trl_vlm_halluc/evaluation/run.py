"""Caption photos, ask POPE questions about them, and score both."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import datasets
import numpy as np

from trl_vlm_halluc.claims.grammar.parsing import NoParser
from trl_vlm_halluc.clients import Client, Reply, Request, Status, ask_all, forget_replies, load_client, resuming
from trl_vlm_halluc.data import ImageId
from trl_vlm_halluc.errors import InputError, listed
from trl_vlm_halluc.evaluation.captioning import (
    caption_fault,
    caption_prompts,
    caption_rows,
    check_dataset,
    describe_unanswered,
)
from trl_vlm_halluc.evaluation.checking import CheckResult
from trl_vlm_halluc.evaluation.comparison import compare_evaluations, short_names
from trl_vlm_halluc.evaluation.hard_prompts import with_hard_prompt
from trl_vlm_halluc.evaluation.overlap import photos_to_score
from trl_vlm_halluc.evaluation.photos import labelled_summaries, photo_files, thumbnails, undecoded_images
from trl_vlm_halluc.evaluation.questions import (
    QuestionSets,
    distinct_questions,
    labels_by_image,
    question_files,
    question_sets,
)
from trl_vlm_halluc.evaluation.report import report_page
from trl_vlm_halluc.evaluation.saved import FILES, REPORT, Evaluation, save_evaluation
from trl_vlm_halluc.metrics import Tally, score_chair, score_pope
from trl_vlm_halluc.metrics.claim_counts import claim_counts
from trl_vlm_halluc.objects import VocabularySource, load_vocabulary
from trl_vlm_halluc.processes import is_main_process
from trl_vlm_halluc.prompts import MAX_CAPTION_TOKENS
from trl_vlm_halluc.storage import Output, StrPath, short_digest, write_text
from trl_vlm_halluc.verifiers import Checker

Answers = dict[tuple[ImageId, str], Reply]  # by image id and question


def evaluate_model(
    model: Client | StrPath,
    dataset: datasets.Dataset,
    output_dir: StrPath,
    *,
    vocabulary: VocabularySource = None,
    pope: bool | StrPath | Sequence[StrPath] = True,
    check: bool | Checker = True,
    prompt: str | None = None,
    hard_prompts: bool = False,
    max_new_tokens: int = MAX_CAPTION_TOKENS,
    seed: int = 0,
    training_photos: str = "refuse",
    overwrite_output_dir: bool = False,
) -> Evaluation:
    """Evaluate a model, and write its captions, answers, scores and report. Called again after a stop, it resumes.

    Args:
        model: A Hub id, a model folder, a run, `openai:NAME`, `anthropic:NAME` or a client.
        dataset: Photos with `image_id` and `objects`, as from `load_images`.
        vocabulary: The one that `dataset` was loaded with. For the published script's numbers, give both
            `metrics.load_protocol("reference")`.
        pope: Build questions from the labels (`True`), ask none (`False`), or ask those in these files.
        check: Count the captions' false and true claims, with the default verifier (`True`) or a `Checker`.
        prompt: The captions' instruction. By default it is the data set's `prompt` column, else the papers'.
        hard_prompts: Put one of the paper's prompts against hallucination before each caption's instruction.
        seed: Chooses the questions and the hard prompts.
        training_photos: "refuse", "exclude" or "keep" the photos that a run was trained on.
        overwrite_output_dir: Replace files in `output_dir` that another job wrote, or that were changed since.
    """
    inputs = [model, vocabulary, *question_files(pope)]
    photos = labelled_summaries(dataset)
    inputs += photo_files(dataset)
    output = Output(output_dir, "eval", files=FILES, inputs=inputs, overwrite=overwrite_output_dir)
    folder, client, vocabulary = Path(output_dir), load_client(model), load_vocabulary(vocabulary)
    digests = {image_id: photo.digest for image_id, photo in photos.items()}
    dataset, trained_on, notes = photos_to_score(dataset, photos, client.trained_on, training_photos)
    present, uncertain = labels_by_image(dataset)
    objects = {image_id: sorted(names) for image_id, names in present.items()}

    instructions = caption_prompts(dataset, prompt)
    prompts = {
        image_id: with_hard_prompt(text, image_id, seed) if hard_prompts else text
        for image_id, text in zip(objects, instructions, strict=True)
    }
    questions, question_notes = question_sets(dataset, pope, seed)
    checker = _checker(check, notes)
    settings = {
        "model": client.name,
        "model_fingerprint": client.fingerprint,
        "protocol": vocabulary.protocol,
        "vocabulary": short_digest([vocabulary.name, vocabulary.classes]),
        "prompt": listed(dict.fromkeys(instructions), 3),
        "hard_prompts": hard_prompts,
        "max_new_tokens": max_new_tokens,
        "seed": seed,
        "photos": short_digest(sorted((str(key), digests[key], objects[key], prompts[key]) for key in objects)),
        "pope": {name: short_digest(sorted(map(_identity, rows))) for name, rows in questions.items()},
        **({"check": checker.settings} if checker else {}),
    }
    # The name may be another path to the model with this fingerprint.
    output.claim(settings | {"model": None, "uncertain labels": list(uncertain.values())})

    with resuming(output, finish=False):
        replies, answers = _ask(client, dataset, prompts, questions, max_new_tokens)
    captions = {image_id: reply.text for image_id, reply in replies.items() if reply.answered}
    unanswered = {image_id: fault for image_id, reply in replies.items() if (fault := caption_fault(reply))}
    if not (scored := [image_id for image_id in replies if image_id not in unanswered]):
        raise InputError(describe_unanswered(unanswered, len(replies)))
    if unanswered:
        notes.append(f"{describe_unanswered(unanswered, len(replies))} The caption scores leave them out.")
    if lost := Counter(reply.status for reply in answers.values() if not reply.answered):
        counts = listed(f"{count} {status}" for status, count in lost.items())
        notes.append(f"POPE questions that got no answer count as wrong: {counts}.")

    with resuming(output, finish=False):
        checked = check_dataset(checker, dataset, {key: captions[key] for key in scored}) if checker else []
    claims = claim_counts(checked) if checked else None
    chair = score_chair(
        [captions[key] for key in scored],
        [objects[key] for key in scored],
        scored,
        uncertain=[uncertain[key] for key in scored],
        vocabulary=vocabulary,
    )
    tally = _with_cut_off(chair.tally, {key: replies[key].status == Status.TOKEN_LIMIT for key in scored})
    answer_rows = {name: [_answer_row(row, answers) for row in rows] for name, rows in questions.items()}
    pope_results = {
        name: score_pope(
            [row["text"] for row in answer_rows[name]],
            *([row[key] for row in rows] for key in ("label", "image", "text")),
        )
        for name, rows in questions.items()
    }
    matches = {row["image_id"]: row for row in chair.per_caption()}
    evaluation = Evaluation(
        results={
            "settings": settings,
            "chair": {**chair.summary(), **tally.summary(), "non_answers": dict(Counter(unanswered.values()))},
            "pope": {name: result.summary() for name, result in pope_results.items()},
            **({"claims": CheckResult(checked, settings["check"]).summary()} if checked else {}),
            "notes": notes + question_notes,
            "unanswered": {str(key): fault for key, fault in unanswered.items()},
            "training_photos": [image_id for image_id in digests if image_id in trained_on],
            "image_ids": list(objects),
        },
        photos=[
            {"image_id": key, "digest": digests[key], "objects": objects[key], "prompt": prompts[key]}
            | {"uncertain": uncertain[key], "status": unanswered.get(key, replies[key].status), **matches.get(key, {})}
            for key in objects
        ],
        thumbnails=thumbnails(dataset, [digests[image_id] for image_id in objects]),
        chair=tally,
        pope={name: result.tally for name, result in pope_results.items()},
        claims=claims,
        folder=folder.absolute(),
    )
    records = {"captions.jsonl": caption_rows(captions)}
    if checked:
        records["checked.jsonl"] = [caption.row() for caption in checked]
    for name, rows in questions.items():
        records |= {f"pope_{name}_questions.jsonl": rows, f"pope_{name}_answers.jsonl": answer_rows[name]}
    if is_main_process():
        with output.writing() as staged:
            save_evaluation(evaluation, staged, records)
            write_text(staged / REPORT, report_page(compare_evaluations({short_names([folder])[0]: evaluation})))
    forget_replies(output)
    return evaluation


def _checker(check: bool | Checker, notes: list[str]) -> Checker | None:
    if check is not True:
        return check or None
    try:
        return Checker()
    except NoParser as error:  # CHAIR and POPE need none
        notes.append(f"Claims were not checked. {error}")
        return None


def _ask(
    client: Client, dataset: datasets.Dataset, prompts: Mapping[ImageId, str], sets: QuestionSets, max_new_tokens: int
) -> tuple[dict[ImageId, Reply], Answers]:
    """One request a photo, for its caption and its questions."""
    asked = distinct_questions(sets)
    requests = (
        Request(image, [prompt, *asked[image_id]])
        for image, (image_id, prompt) in zip(undecoded_images(dataset), prompts.items(), strict=True)
    )
    replies = ask_all(client, requests, max_new_tokens, total=len(prompts), description="Evaluating")
    captions, answers = {}, {}
    for image_id, (caption, *rest) in zip(prompts, replies, strict=True):
        captions[image_id] = caption
        answers.update({(image_id, text): reply for text, reply in zip(asked[image_id], rest, strict=True)})
    return captions, answers


def _answer_row(question: Mapping[str, Any], answers: Answers) -> dict[str, Any]:
    """A reply that is no answer is saved with no text, or a refusal's "No, I can't" would be read as "no"."""
    reply = answers[question["image"], question["text"]]
    text = reply.text if reply.answered else ""
    return {"question_id": question["question_id"], "prompt": question["text"], "text": text, "status": reply.status}


def _with_cut_off(tally: Tally, cut_off: Mapping[ImageId, bool]) -> Tally:
    extra = Tally.of(list(cut_off), {"cut_off": (np.array(list(cut_off.values())), np.ones(len(cut_off)))})
    return Tally(tally.names + extra.names, tally.image_ids, np.concatenate([tally.counts, extra.counts], axis=1))


def _identity(question: Mapping[str, Any]) -> tuple[str, str, str]:
    return str(question["image"]), question["text"], question["label"]
