"""`eval`: one model on some benchmarks, to a folder that `compare` reads."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import datasets
import numpy as np

from trl_vlm_halluc.claims.grammar.parsing import NoParser
from trl_vlm_halluc.clients import Client, Status, resuming
from trl_vlm_halluc.data import ImageId
from trl_vlm_halluc.errors import InputError, listed
from trl_vlm_halluc.evaluation.benchmarks.amber import Amber, amber_photos
from trl_vlm_halluc.evaluation.benchmarks.base import Benchmark
from trl_vlm_halluc.evaluation.benchmarks.chair import Chair
from trl_vlm_halluc.evaluation.benchmarks.pope import Pope
from trl_vlm_halluc.evaluation.captioning import caption_prompts, caption_rows, check_dataset, describe_unanswered
from trl_vlm_halluc.evaluation.checking import CheckResult
from trl_vlm_halluc.evaluation.comparison import compare_evaluations, short_names
from trl_vlm_halluc.evaluation.hard_prompts import with_hard_prompt
from trl_vlm_halluc.evaluation.photos import thumbnails
from trl_vlm_halluc.evaluation.pipeline import Pipeline, split_captions
from trl_vlm_halluc.evaluation.questions import labels_by_image, question_files
from trl_vlm_halluc.evaluation.report import report_page
from trl_vlm_halluc.evaluation.saved import FILES, REPORT, Evaluation, evaluation_files
from trl_vlm_halluc.evaluation.survey import PLAIN
from trl_vlm_halluc.metrics import Tally, load_amber
from trl_vlm_halluc.metrics.amber.files import AmberData
from trl_vlm_halluc.metrics.claim_counts import claim_counts
from trl_vlm_halluc.objects import VocabularySource, load_vocabulary
from trl_vlm_halluc.prompts import MAX_CAPTION_TOKENS
from trl_vlm_halluc.storage import StrPath, short_digest
from trl_vlm_halluc.verifiers import Checker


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
    inputs = [vocabulary, *question_files(pope)]
    job = _start(model, dataset, output_dir, inputs, training_photos, overwrite_output_dir)
    prompts = dict(zip(job.dataset["image_id"], caption_prompts(job.dataset, prompt), strict=True))
    benchmarks = [Chair(job.dataset, prompts, load_vocabulary(vocabulary)), Pope(job.dataset, pope, seed)]
    return _evaluate(job, benchmarks, check, hard_prompts, max_new_tokens, seed)


def evaluate_amber(
    model: Client | StrPath,
    dataset: datasets.Dataset,
    output_dir: StrPath,
    *,
    data: AmberData | StrPath | None = None,
    questions: bool = True,
    check: bool | Checker = True,
    prompt: str | None = None,
    hard_prompts: bool = False,
    max_new_tokens: int = MAX_CAPTION_TOKENS,
    seed: int = 0,
    training_photos: str = "refuse",
    overwrite_output_dir: bool = False,
) -> Evaluation:
    """As `evaluate_model`, on AMBER.

    Args:
        dataset: Its photos under their own names, as from `load_images(folder, detector=None)`.
        data: The folder of its annotations and queries. By default they are downloaded.
        questions: Ask its yes-or-no questions too.
        prompt: In place of its own instruction.
    """
    amber = load_amber(data)
    job = _start(model, amber_photos(dataset, amber), output_dir, amber.paths, training_photos, overwrite_output_dir)
    return _evaluate(job, [Amber(job.dataset, amber, prompt, questions)], check, hard_prompts, max_new_tokens, seed)


def _start(
    model: Client | StrPath,
    dataset: datasets.Dataset,
    folder: StrPath,
    inputs: Sequence[object],
    training_photos: str,
    overwrite: bool,
) -> Pipeline:
    return Pipeline(
        "eval", model, dataset, folder, files=FILES, inputs=inputs, overwrite=overwrite, training_photos=training_photos
    )


def _evaluate(
    job: Pipeline,
    benchmarks: Sequence[Benchmark],
    check: bool | Checker,
    hard_prompts: bool,
    max_new_tokens: int,
    seed: int,
) -> Evaluation:
    """The first benchmark is the one that asks for captions."""
    captioner, digests, checker = benchmarks[0], job.digests, _checker(check, job.notes)
    present, uncertain = labels_by_image(job.dataset)
    objects = {image_id: sorted(names) for image_id, names in present.items()}
    instructions = listed(dict.fromkeys(captioner.prompts.values()), 3)
    if hard_prompts:
        captioner.prompts = {key: with_hard_prompt(text, key, seed) for key, text in captioner.prompts.items()}
    prompts = captioner.prompts
    questions = {name: rows for benchmark in benchmarks for name, rows in benchmark.questions.items()}
    settings = {key: value for benchmark in benchmarks for key, value in benchmark.settings.items()} | {
        "prompt": instructions,
        "hard_prompts": hard_prompts,
        "max_new_tokens": max_new_tokens,
        "seed": seed,
        "photos": short_digest(sorted((str(key), digests[key], objects[key], prompts[key]) for key in objects)),
        "pope": {name: short_digest(sorted(map(_identity, rows))) for name, rows in questions.items()},
        **({"check": checker.settings} if checker else {}),
    }
    settings = job.claim(settings, {"uncertain labels": list(uncertain.values())})

    with resuming(job.output, finish=False):
        by_view = job.survey(benchmarks, max_new_tokens).by_text(job.client, "Evaluating")
        scored, unanswered = split_captions(prompts, by_view)
        if not scored:
            raise InputError(describe_unanswered(unanswered, len(prompts)))
        captions = {image_id: views[PLAIN].text for image_id, views in scored.items()}
        checked = check_dataset(checker, job.dataset, captions) if checker else []
    if unanswered:
        job.notes.append(f"{describe_unanswered(unanswered, len(prompts))} The caption scores leave them out.")
    job.note_lost_answers(benchmarks, by_view)

    replies = {key: views[PLAIN] for key, views in by_view.items()}
    written = {image_id: replies[image_id, prompt] for image_id, prompt in prompts.items()}
    scores = [benchmark.score(captions, replies) for benchmark in benchmarks]
    results = {key: value for own in scores for key, value in own.results.items()}
    assert scores[0].captions and job.output.path
    tally = _with_cut_off(scores[0].captions, {key: written[key].status == Status.TOKEN_LIMIT for key in captions})
    results["chair"] |= tally.summary() | {"non_answers": dict(Counter(unanswered.values()))}
    evaluation = Evaluation(
        results={
            "settings": settings,
            **results,
            **({"claims": CheckResult(checked, checker.settings).summary()} if checker and checked else {}),
            "notes": [*job.notes, *(note for benchmark in benchmarks for note in benchmark.notes)],
            "unanswered": {str(key): fault for key, fault in unanswered.items()},
            "training_photos": [image_id for image_id in digests if image_id in job.trained_on],
            "image_ids": list(objects),
        },
        photos=[
            {"image_id": key, "digest": digests[key], "objects": objects[key], "prompt": prompts[key]}
            | {"uncertain": uncertain[key], "status": unanswered.get(key, written[key].status)}
            | scores[0].photos.get(key, {})
            for key in objects
        ],
        thumbnails=thumbnails(job.dataset, [digests[image_id] for image_id in objects]),
        chair=tally,
        pope={name: counts for own in scores for name, counts in own.questions.items()},
        claims=claim_counts(checked) if checked else None,
        folder=job.output.path.absolute(),
    )
    job.save(
        {
            "captions.jsonl": caption_rows({key: reply.text for key, reply in written.items() if reply.answered}),
            **({"checked.jsonl": [caption.row() for caption in checked]} if checked else {}),
            **{name: rows for own in scores for name, rows in own.records.items()},
            **evaluation_files(evaluation),
            REPORT: report_page(compare_evaluations({short_names([job.output.path])[0]: evaluation})),
        }
    )
    return evaluation


def _checker(check: bool | Checker, notes: list[str]) -> Checker | None:
    if check is not True:
        return check or None
    try:
        return Checker()
    except NoParser as error:  # CHAIR and POPE need none
        notes.append(f"Claims were not checked. {error}")
        return None


def _with_cut_off(tally: Tally, cut_off: Mapping[ImageId, bool]) -> Tally:
    extra = Tally.of(list(cut_off), {"cut_off": (np.array(list(cut_off.values())), np.ones(len(cut_off)))})
    return Tally(tally.names + extra.names, tally.image_ids, np.concatenate([tally.counts, extra.counts], axis=1))


def _identity(question: Mapping[str, Any]) -> tuple[str, str, str]:
    return str(question["image"]), question["text"], question["label"]
