"""The paper's table: no prompt, a random one, the best fixed one, the router's and the oracle's."""

import json
import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from statistics import fmean

import datasets
from tqdm.auto import tqdm

from trl_vlm_halluc.bbvpe import rows
from trl_vlm_halluc.bbvpe.applying import warn_of_other_model
from trl_vlm_halluc.bbvpe.asking import MAX_ANSWER_TOKENS, Survey, announce_calls
from trl_vlm_halluc.bbvpe.costs import Cost, row_cost, step_costs
from trl_vlm_halluc.bbvpe.localisers import Localiser
from trl_vlm_halluc.bbvpe.report import RouterReport
from trl_vlm_halluc.bbvpe.router import Router
from trl_vlm_halluc.bbvpe.settings import LocaliserConfig
from trl_vlm_halluc.bbvpe.visual_prompts import NONE
from trl_vlm_halluc.clients import Client, forget_replies, load_client, resuming
from trl_vlm_halluc.data import ImageId, write_jsonl
from trl_vlm_halluc.errors import InputError, listed
from trl_vlm_halluc.evaluation import ScoreTable, judge_captions
from trl_vlm_halluc.evaluation.captioning import caption_fault, caption_prompts
from trl_vlm_halluc.evaluation.overlap import photos_to_score
from trl_vlm_halluc.evaluation.photos import labelled_summaries, photo_files, sample_rows, undecoded_images
from trl_vlm_halluc.evaluation.questions import distinct_questions, labels_by_image, question_files, question_sets
from trl_vlm_halluc.metrics import score_chair
from trl_vlm_halluc.objects import Vocabulary, VocabularySource, load_vocabulary
from trl_vlm_halluc.processes import is_main_process
from trl_vlm_halluc.prompts import MAX_CAPTION_TOKENS
from trl_vlm_halluc.storage import Output, StrPath, short_digest, write_text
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
    inputs = [model, router, judge, vocabulary, *question_files(pope), *photo_files(dataset)]
    output = Output(output_dir, "router eval", files=FILES, inputs=inputs, overwrite=overwrite_output_dir)
    router, vocabulary = Router.from_pretrained(router), load_vocabulary(vocabulary)
    pool, photos, client = router.pool, labelled_summaries(dataset), load_client(model)
    marker = load_client(judge) if judge else None
    warn_of_other_model(router, client)
    dataset, _, notes = photos_to_score(dataset, photos, [*client.trained_on, *router.trained_on], training_photos)
    finder = Localiser(localiser or router.localiser, dataset)
    leak = finder.check_apart_from(dataset, draw_from_labels)
    notes += filter(None, [leak, router.verdict])

    sets, question_notes = question_sets(dataset, pope, seed)
    asked = distinct_questions(sets)
    digests = [photos[image_id].digest for image_id in dataset["image_id"]]
    to_caption = set(sample_rows(range(len(dataset)), digests, chair_images, seed))
    used = [row for row, image_id in enumerate(dataset["image_id"]) if row in to_caption or asked[image_id]]
    if not used:
        raise InputError(" ".join(["There is nothing to evaluate: no question and no caption.", *question_notes]))
    dataset = dataset.select(used)
    ids, (objects, uncertain) = list(dataset["image_id"]), labels_by_image(dataset)
    texts = caption_prompts(dataset, prompt)
    instructions = [[text] if row in to_caption else [] for row, text in zip(used, texts, strict=True)]
    settings = {
        "model": client.name,
        "model_fingerprint": client.fingerprint,
        "router": router.fingerprint,
        "localiser": asdict(finder.config),
        "draws_from_labels": bool(leak),
        "protocol": vocabulary.protocol,
        "max_new_tokens": max_new_tokens,
        "seed": seed,
        "photos": short_digest([[digests[row] for row in used], list(objects.values()), instructions, sets]),
    }
    output.claim(settings | {"model": None, "judge": marker and marker.fingerprint})

    boxes = finder.localise_all(dataset)
    questioning = Survey(dataset, boxes, pool, [asked[key] for key in ids], max_new_tokens or MAX_ANSWER_TOKENS)
    captioning = Survey(dataset, boxes, pool, instructions, max_new_tokens or MAX_CAPTION_TOKENS)
    with resuming(output, finish=False):
        announce_calls(client, [questioning, captioning])
        if marker:
            logger.warning(f"The judge {marker.name} gets up to {len(to_caption):,} calls.")
        if dry_run:
            return None
        choices = _choices(router, dataset, seed)
        answers = questioning.by_text(client, "Asking")
        written = captioning.by_text(client, "Captioning")

        captions = {
            image_id: {name: reply.text for name, reply in replies.items()}
            for (image_id, _), replies in written.items()
            if not any(map(caption_fault, replies.values()))
        }
        if len(captions) < len(written):
            lost = [image_id for image_id, _ in written if image_id not in captions]
            notes.append(f"CHAIR leaves out {len(lost)} photos that got no caption under some prompt: {listed(lost)}.")
        if lost_answers := sum(not reply.answered for replies in answers.values() for reply in replies.values()):
            notes.append(f"{lost_answers} questions got no answer, and count as wrong.")
        right = rows.right_answers((row for own in sets.values() for row in own), answers) if sets else None
        systems = _captions_by_row(captions, choices, right, objects, uncertain, vocabulary) if captions else {}

        costs = {}
        if cost_images > 0:
            pictures = [open_image(image) for image in undecoded_images(dataset.take(min(cost_images, len(dataset))))]
            steps, tokens = step_costs(client, router, finder, pictures, captioning.max_new_tokens)
            costs = _costs_by_row(steps, tokens, choices, router)
        pope_tallies = rows.pope_rows(sets, answers, choices, router.prompts, seed)
        chair_tallies = {
            name: score_chair(
                list(own.values()),
                [objects[key] for key in own],
                list(own),
                uncertain=[uncertain[key] for key in own],
                vocabulary=vocabulary,
            ).tally
            for name, own in systems.items()
        }
        marks = judge_captions(systems, dataset, marker, seed) if marker and systems else None
    report = RouterReport(
        settings=settings,
        pope={name: ScoreTable.of(f"POPE, {name}", tallies) for name, tallies in pope_tallies.items()},
        chair=ScoreTable.of(f"CHAIR, {vocabulary.protocol} protocol", chair_tallies) if systems else None,
        judge=ScoreTable.of(f"Marks from {marks.model}", marks.tallies, rates=False) if marks else None,
        costs=costs,
        best_fixed=router.best_fixed,
        choices=dict(Counter(choices[rows.ROUTER].values()).most_common()),
        notes=notes + question_notes,
    )
    if output_dir is not None and is_main_process():
        replies = [
            {"image_id": image_id, "prompt": text, "router": choices[rows.ROUTER][image_id]}
            | {"replies": {name: reply._asdict() for name, reply in own.items()}}
            for (image_id, text), own in (answers | written).items()
        ]
        with output.writing() as staged:
            write_jsonl(staged / REPLIES, replies)
            write_text(staged / RESULTS, json.dumps(report.summary(), indent=2) + "\n")
    forget_replies(output)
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
    objects: Mapping[ImageId, list[str]],
    uncertain: Mapping[ImageId, list[str]],
    vocabulary: Vocabulary,
) -> dict[str, dict[ImageId, str]]:
    picks = dict(choices)
    picks[rows.ORACLE] = {
        key: rows.caption_oracle(own, objects[key], uncertain[key], vocabulary) for key, own in captions.items()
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
