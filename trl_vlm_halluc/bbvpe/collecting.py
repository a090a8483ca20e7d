"""Score every visual prompt on every picture, by asking the model."""

import json
import logging
from collections import Counter
from dataclasses import asdict
from statistics import fmean

import datasets

from trl_vlm_halluc.bbvpe.asking import MAX_ANSWER_TOKENS, announce_calls, is_right, marked_views
from trl_vlm_halluc.bbvpe.localisers import Localiser
from trl_vlm_halluc.bbvpe.questions import presence_questions
from trl_vlm_halluc.bbvpe.scores import FILES, FORMAT_VERSION, save_scores
from trl_vlm_halluc.bbvpe.settings import SCORES, LocaliserConfig
from trl_vlm_halluc.bbvpe.visual_prompts import PoolSource, load_pool
from trl_vlm_halluc.clients import Client, Reply, forget_replies, load_client, resuming
from trl_vlm_halluc.errors import InputError, listed
from trl_vlm_halluc.evaluation.captioning import caption_fault, caption_prompts
from trl_vlm_halluc.evaluation.photos import labelled_summaries, photo_files, sample_rows
from trl_vlm_halluc.evaluation.survey import Survey
from trl_vlm_halluc.metrics import match_objects
from trl_vlm_halluc.objects import Vocabulary, VocabularySource, load_vocabulary
from trl_vlm_halluc.processes import is_main_process
from trl_vlm_halluc.prompts import MAX_CAPTION_TOKENS
from trl_vlm_halluc.storage import Output, StrPath, absolute_if_local, short_digest

logger = logging.getLogger(__name__)


def collect_scores(
    model: Client | StrPath,
    dataset: datasets.Dataset,
    output_dir: StrPath | None = None,
    *,
    localiser: LocaliserConfig | str | None = None,
    visual_prompts: PoolSource = None,
    score: str = "questions",
    vocabulary: VocabularySource = None,
    max_images: int | None = None,
    max_new_tokens: int | None = None,
    seed: int = 0,
    dry_run: bool = False,
    overwrite_output_dir: bool = False,
) -> datasets.Dataset | None:
    """A row for each picture, with its `boxes`, `questions`, `replies` and `scores`. Called again, it resumes.

    Args:
        model: A Hub id, a model folder, a run, `openai:NAME`, `anthropic:NAME` or a client.
        dataset: Photos with `objects`, a detector's or people's, as from `load_images`.
        output_dir: Where to save the result, for `datasets.load_from_disk`.
        visual_prompts: The pool: built-in names and your own functions. All the built-in ones by default.
        score: "questions" is the share of six presence questions answered rightly. "caption_f1" is a caption's F1.
        vocabulary: The one that `dataset` was loaded with.
        max_images: Use a random sample of so many pictures.
        max_new_tokens: Of a reply: 32 for an answer and 150 for a caption by default.
        dry_run: Localise, say how many calls there would be, and return None.
    """
    if score not in SCORES:
        raise InputError(f"score must be {' or '.join(SCORES)}, not {score!r}.")
    inputs = [model, vocabulary, *photo_files(dataset), *(file["filename"] for file in dataset.cache_files)]
    output = Output(output_dir, "router collect", files=FILES, inputs=inputs, overwrite=overwrite_output_dir)
    pool, vocabulary = load_pool(visual_prompts), load_vocabulary(vocabulary)
    if len(pool) < 2:
        raise InputError("The pool needs a visual prompt other than none.")
    digests = [photo.digest for photo in labelled_summaries(dataset).values()]
    by_questions = score == "questions"
    asked = presence_questions(dataset, seed) if by_questions else [{p: ""} for p in caption_prompts(dataset, None)]
    usable = [row for row, objects in enumerate(dataset["objects"]) if objects and asked[row]]
    if len(usable) < len(dataset):
        logger.warning(f"{len(dataset) - len(usable)} photos are left out: their labels give nothing to ask about.")
    if not (rows := sample_rows(usable, digests, max_images, seed)):
        raise InputError("There is no photo with a labelled object to score.")
    dataset, asked, digests = dataset.select(rows), [asked[row] for row in rows], [digests[row] for row in rows]

    client, finder = load_client(model), Localiser(localiser, dataset)
    settings = {
        "format_version": FORMAT_VERSION,
        "model": absolute_if_local(client.name),
        "score": score,
        "visual_prompts": list(pool),
        "localiser": asdict(finder.config) | {"localiser": finder.stored_name},
    }
    max_new_tokens = max_new_tokens or (MAX_ANSWER_TOKENS if by_questions else MAX_CAPTION_TOKENS)
    work = short_digest([digests, asked, list(dataset["objects"]), vocabulary.classes, max_new_tokens])
    output.claim(settings | {"model": client.fingerprint, "photos": work})

    boxes = finder.localise_all(dataset)
    survey = Survey(dataset, [list(texts) for texts in asked], max_new_tokens, marked_views(boxes, pool))
    with resuming(output, finish=False):
        announce_calls(client, [survey])
        if dry_run:
            return None
        replies = survey.replies(client, "Collecting")
    if lost := Counter(r.status for photo in replies for own in photo.values() for r in own if not r.answered):
        logger.warning(f"Replies that are no answer score 0: {listed(f'{n} {status}' for status, n in lost.items())}.")

    labels = dataset.remove_columns("image")

    def value(row: int, own: list[Reply]) -> float:
        if by_questions:
            return fmean(is_right(reply, *question) for reply, question in zip(own, asked[row].items(), strict=True))
        return _caption_f1(own[0], labels[row], vocabulary)

    columns = {
        "boxes": [[list(map(float, box)) for box in own] for own in boxes],
        "questions": [[{"text": text, "label": label} for text, label in own.items()] for own in asked],
        "replies": [
            {prompt: [{"text": text, "status": str(status)} for text, status in own] for prompt, own in photo.items()}
            for photo in replies
        ],
        "scores": [{prompt: value(row, own) for prompt, own in photo.items()} for row, photo in enumerate(replies)],
        "settings": [json.dumps(settings)] * len(dataset),
    }
    photos = dataset.select_columns(["image", "image_id", "objects"]).flatten_indices(keep_in_memory=True)
    scores = datasets.concatenate_datasets([photos, datasets.Dataset.from_dict(columns)], axis=1)
    if output_dir is not None and is_main_process():
        scores = save_scores(scores, output)
    forget_replies(output)
    return scores


def _caption_f1(reply: Reply, labels: dict[str, list[str]], vocabulary: Vocabulary) -> float:
    if caption_fault(reply):
        return 0.0
    return match_objects(reply.text, labels["objects"], vocabulary, labels.get("uncertain_objects")).f1
