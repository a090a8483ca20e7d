"""The paper's table: no prompt, a random one, the best fixed one, the router's and the oracle's."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from statistics import fmean

import datasets
from tqdm.auto import tqdm

from trl_vlm_halluc.bbvpe import rows
from trl_vlm_halluc.bbvpe.applying import warn_of_other_model
from trl_vlm_halluc.bbvpe.asking import MAX_ANSWER_TOKENS, announce_calls, marked_views
from trl_vlm_halluc.bbvpe.costs import Cost, row_cost, step_costs
from trl_vlm_halluc.bbvpe.localisers import Localiser
from trl_vlm_halluc.bbvpe.report import RouterReport
from trl_vlm_halluc.bbvpe.router import Router
from trl_vlm_halluc.bbvpe.settings import LocaliserConfig
from trl_vlm_halluc.bbvpe.visual_prompts import NONE
from trl_vlm_halluc.clients import Client, load_client, resuming
from trl_vlm_halluc.data import ImageId
from trl_vlm_halluc.errors import InputError, listed
from trl_vlm_halluc.evaluation import ScoreTable, judge_captions
from trl_vlm_halluc.evaluation.benchmarks.chair import Chair
from trl_vlm_halluc.evaluation.benchmarks.pope import Pope
from trl_vlm_halluc.evaluation.captioning import caption_prompts
from trl_vlm_halluc.evaluation.photos import sample_rows, undecoded_images
from trl_vlm_halluc.evaluation.pipeline import Pipeline, split_captions
from trl_vlm_halluc.evaluation.questions import distinct_questions, question_files
from trl_vlm_halluc.objects import VocabularySource, load_vocabulary
from trl_vlm_halluc.prompts import MAX_CAPTION_TOKENS
from trl_vlm_halluc.storage import StrPath, short_digest
from trl_vlm_halluc.vision import open_image

logger = logging.getLogger(__name__)

RESULTS, REPLIES = "results.json", "replies.jsonl"
FILES = (REPLIES, RESULTS)


def evaluate_router(
    model: Client | StrPath,
    router: Router | StrPath,
    dataset: datasets.Dataset,
    output_dir: StrPath | None = None,
    *,
    localiser: LocaliserConfig | str | None = None,
    draw_from_labels: bool = False,
    vocabulary: VocabularySource = None,
    pope: bool | StrPath | Sequence[StrPath] = True,
    chair_images: int | None = 500,
    cost_images: int = 2,
    judge: Client | StrPath | None = None,
    prompt: str | None = None,
    max_new_tokens: int | None = None,
    seed: int = 0,
    training_photos: str = "refuse",
    dry_run: bool = False,
    overwrite_output_dir: bool = False,
) -> RouterReport | None:
    """Ask the model about each photo under every visual prompt, and score each row. Called again, it resumes.

    The arguments not listed are those of `evaluate_model` and `collect_scores`.

    Args:
        localiser: In place of the router's own.
        draw_from_labels: Allow boxes that come from the labels that are scored against. The report says so.
        chair_images: Caption a random sample of so many photos; 0 for no CHAIR.
        cost_images: Measure latency on so many photos; 0 for no costs.
        judge: A model that marks each row's captions.
    """
    inputs = [router, judge, vocabulary, *question_files(pope)]
    router, vocabulary = Router.from_pretrained(router), load_vocabulary(vocabulary)
    job = Pipeline(
        "router eval",
        model,
        dataset,
        output_dir,
        files=FILES,
        inputs=inputs,
        overwrite=overwrite_output_dir,
        training_photos=training_photos,
        also_trained_on=router.trained_on,
    )
    client, dataset, marker = job.client, job.dataset, load_client(judge) if judge else None
    warn_of_other_model(router, client)
    finder = Localiser(localiser or router.localiser, dataset)
    leak = finder.check_apart_from(dataset, draw_from_labels)
    job.notes += filter(None, [leak, router.verdict])

    ids, texts, questions = list(dataset["image_id"]), caption_prompts(dataset, prompt), Pope(dataset, pope, seed)
    to_caption = sample_rows(range(len(ids)), [job.digests[key] for key in ids], chair_images, seed)
    prompts, sets = {ids[row]: texts[row] for row in to_caption}, questions.questions
    asked = distinct_questions(sets)
    if not (used := {row: key for row, key in enumerate(ids) if key in prompts or asked[key]}):
        raise InputError(" ".join(["There is nothing to evaluate: no question and no caption.", *questions.notes]))
    dataset = job.dataset = dataset.select(used)
    chair, digests = Chair(dataset, prompts, vocabulary), [job.digests[key] for key in used.values()]
    instructions = [[prompts[key]] if key in prompts else [] for key in used.values()]
    settings = {
        "router": router.fingerprint,
        "localiser": asdict(finder.config),
        "draws_from_labels": bool(leak),
        "protocol": vocabulary.protocol,
        "max_new_tokens": max_new_tokens,
        "seed": seed,
        "photos": short_digest([digests, list(chair.objects.values()), instructions, sets]),
    }
    settings = job.claim(settings, {"judge": marker and marker.fingerprint})

    views = marked_views(finder.localise_all(dataset), router.pool)
    questioning = job.survey([questions], max_new_tokens or MAX_ANSWER_TOKENS, views)
    captioning = job.survey([chair], max_new_tokens or MAX_CAPTION_TOKENS, views)
    with resuming(job.output, finish=False):
        announce_calls(client, [questioning, captioning])
        if marker:
            logger.warning(f"The judge {marker.name} gets up to {len(to_caption):,} calls.")
        if dry_run:
            return None
        choices = _choices(router, dataset, seed)
        answers = questioning.by_text(client, "Asking")
        written = captioning.by_text(client, "Captioning")

        scored, lost = split_captions(prompts, written)
        if lost:
            job.notes.append(
                f"CHAIR leaves out {len(lost)} photos that got no caption under some prompt: {listed(lost)}."
            )
        job.note_lost_answers([questions], answers)
        captions = {key: {name: reply.text for name, reply in own.items()} for key, own in scored.items()}
        right = rows.right_answers((row for own in sets.values() for row in own), answers) if sets else None
        systems = _captions_by_row(captions, choices, right, chair) if captions else {}

        costs = {}
        if cost_images > 0:
            pictures = [open_image(image) for image in undecoded_images(dataset.take(min(cost_images, len(dataset))))]
            steps, tokens = step_costs(client, router, finder, pictures, captioning.max_new_tokens)
            costs = _costs_by_row(steps, tokens, choices, router)
        pope_tallies = rows.pope_rows(sets, answers, choices, router.prompts, seed)
        chair_tallies = {name: chair.result(own).tally for name, own in systems.items()}
        marks = judge_captions(systems, dataset, marker, seed) if marker and systems else None
    report = RouterReport(
        settings=settings,
        pope={name: ScoreTable.of(f"POPE, {name}", tallies) for name, tallies in pope_tallies.items()},
        chair=ScoreTable.of(f"CHAIR, {vocabulary.protocol} protocol", chair_tallies) if systems else None,
        judge=ScoreTable.of(f"Marks from {marks.model}", marks.tallies, rates=False) if marks else None,
        costs=costs,
        best_fixed=router.best_fixed,
        choices=dict(Counter(choices[rows.ROUTER].values()).most_common()),
        notes=[*job.notes, *questions.notes],
    )
    replies = [
        {"image_id": image_id, "prompt": text, "router": choices[rows.ROUTER][image_id]}
        | {"replies": {name: reply._asdict() for name, reply in own.items()}}
        for (image_id, text), own in (answers | written).items()
    ]
    job.save({REPLIES: replies, RESULTS: report.summary()})
    return report


def _choices(router: Router, dataset: datasets.Dataset, seed: int) -> rows.Choices:
    ids = list(dataset["image_id"])
    images = tqdm(undecoded_images(dataset), "Routing", len(dataset), unit="photo", delay=1)
    preferred, nothing = dict(zip(ids, map(router.preferred, images), strict=True)), dict.fromkeys(ids, NONE)
    return {
        rows.BASELINE: nothing,
        rows.RANDOM: rows.random_choices(ids, router.prompts, seed),
        rows.BEST_FIXED: dict.fromkeys(ids, router.best_fixed),
        **({rows.ROUTER: preferred} if router.draws else {rows.ROUTER: nothing, rows.FORCED: preferred}),
    }


def _captions_by_row(
    captions: Mapping[ImageId, Mapping[str, str]],
    choices: rows.Choices,
    right_answers: Mapping[ImageId, Counter[str]] | None,
    chair: Chair,
) -> dict[str, dict[ImageId, str]]:
    picks = dict(choices)
    picks[rows.ORACLE] = {
        key: rows.caption_oracle(own, chair.objects[key], chair.uncertain[key], chair.vocabulary)
        for key, own in captions.items()
    }
    if right_answers is not None:  # chosen on the questions, and scored on the caption
        picks[rows.HELD_OUT_ORACLE] = {
            key: max(own, key=right_answers[key].__getitem__) for key, own in captions.items()
        }
    return {name: {key: own[chosen[key]] for key, own in captions.items()} for name, chosen in picks.items()}


def _costs_by_row(
    steps: Mapping[str, Cost], tokens: float | None, choices: rows.Choices, router: Router
) -> dict[str, dict[str, float | None]]:
    routing = rows.ROUTER if router.draws else rows.FORCED
    times = {
        name: {"model": 1, "route": name == routing, "mark": fmean(prompt != NONE for prompt in own.values())}
        for name, own in choices.items()
    }
    times[rows.ORACLE] = {"model": len(router.prompts), "mark": 1}
    return {name: row_cost(steps, tokens, own) for name, own in times.items()}
