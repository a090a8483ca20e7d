"""Caption photos with any client."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import datasets

from trl_vlm_halluc.claims import CheckedCaption, sentences
from trl_vlm_halluc.claims.ranking import best
from trl_vlm_halluc.claims.replies import non_answer
from trl_vlm_halluc.clients import Client, Reply, Request, Status, ask_all, load_client, resuming
from trl_vlm_halluc.clients.base import Sampled
from trl_vlm_halluc.data import ImageId, write_jsonl
from trl_vlm_halluc.errors import InputError, listed
from trl_vlm_halluc.evaluation.photos import photo_files, photos_digest, undecoded_images
from trl_vlm_halluc.processes import is_main_process
from trl_vlm_halluc.prompts import DEFAULT_PROMPT, MAX_CAPTION_TOKENS
from trl_vlm_halluc.storage import Output, StrPath
from trl_vlm_halluc.verifiers import Caption, Checker

logger = logging.getLogger(__name__)

MORE_ROOM = "A model that thinks for long needs a higher --reasoning_tokens, or a lower --reasoning_effort."


def caption_images(
    model: Client | StrPath,
    dataset: datasets.Dataset,
    output: StrPath | None = None,
    *,
    prompt: str | None = None,
    max_new_tokens: int = MAX_CAPTION_TOKENS,
    whole_sentences: bool = True,
    check: bool | Checker = False,
    best_of: int = 1,
    judge: Checker | None = None,
    overwrite: bool = False,
) -> dict[ImageId, str]:
    """Each photo's caption, by id. Called again after a stop, it asks only for those that it has not had.

    If a service gives some photos no caption, the others are written to `output` and an `InputError` names them.

    Args:
        model: A Hub id, a model folder, a run, `openai:NAME`, `anthropic:NAME` or a client.
        dataset: Photos, as from `load_images(folder, detector=None)`.
        output: A JSON Lines file to write, with `image_id` and `caption`.
        prompt: The instruction. By default it is the data set's `prompt` column, else the papers'.
        whole_sentences: Drop the half sentence in which a caption reached `max_new_tokens`.
        check: Remove false claims, by the default verifier (`True`) or a `Checker`.
        best_of: Ask for so many captions, one greedy and the others sampled, and keep the truest.
        judge: What ranks those, if it is not `check` or the default verifier.
        overwrite: Replace an `output` that another job wrote, or that was changed since.
    """
    if best_of < 1:
        raise InputError(f"best_of must be 1 or more, not {best_of}.")
    file = Output(output, "caption", inputs=[model, *photo_files(dataset)], overwrite=overwrite)
    client, prompts = load_client(model), caption_prompts(dataset, prompt)
    checker = check if isinstance(check, Checker) else (judge or Checker()) if check or best_of > 1 else None
    job = caption_job(client, dataset, prompts, max_new_tokens, checker)
    with resuming(file.claim(job | {"whole_sentences": whole_sentences, "best_of": best_of, "fix": bool(check)})):
        asked = [[text, *(Sampled(text, draw) for draw in range(best_of - 1))] for text in prompts]
        candidates, lost = ask_for_captions(client, dataset, asked, max_new_tokens, whole_sentences)
        if checker:
            kept = map(best, check_candidates(checker, dataset, candidates).values())
            captions = {own.image_id: own.fixed if check else own.caption for own in kept}
        else:
            captions = {image_id: text for image_id, (text,) in candidates.items()}
        if output is not None and captions and is_main_process():
            with file.writing() as staged:
                write_jsonl(staged, caption_rows(captions))
        if lost:
            rest = f" The other {len(captions)} are in {output}." if output is not None and captions else ""
            raise InputError(describe_unanswered(lost, len(dataset)) + rest)
    return captions


def caption_job(
    client: Client, dataset: datasets.Dataset, prompts: Sequence[str], max_new_tokens: int, checker: Checker | None
) -> dict[str, Any]:
    job = {"model": client.fingerprint, "photos": photos_digest(dataset), "prompt": sorted(set(prompts))}
    return job | {"max_new_tokens": max_new_tokens, "check": checker and checker.settings}


def ask_for_captions(
    client: Client,
    dataset: datasets.Dataset,
    prompts: Sequence[Sequence[str]],
    max_new_tokens: int,
    whole_sentences: bool = True,
) -> tuple[dict[ImageId, list[str]], dict[ImageId, str]]:
    """Each photo's captions for its prompts, and for each photo that got none, the reason."""
    requests = map(Request, undecoded_images(dataset), prompts, strict=True)
    answers = ask_all(client, requests, max_new_tokens, total=len(dataset), description="Captioning")
    captions: dict[ImageId, list[str]] = {}
    lost: dict[ImageId, str] = {}
    halves = []
    for image_id, replies in zip(dataset["image_id"], answers, strict=True):
        for text, status in (reply for reply in replies if reply.answered):
            if whole_sentences and status == Status.TOKEN_LIMIT:
                if whole := sentences.whole_sentences(text):
                    text = whole
                else:  # half a sentence is still better than no caption
                    halves.append(image_id)
            captions.setdefault(image_id, []).append(text)
        if image_id not in captions:
            lost[image_id] = replies[0].status
    if halves:
        logger.warning(
            f"{len(halves)} captions end within their first sentence: {listed(halves)}. Raise --max_new_tokens."
        )
    return captions, lost


def check_candidates(
    checker: Checker, dataset: datasets.Dataset, captions: Mapping[ImageId, Sequence[str]]
) -> dict[ImageId, list[CheckedCaption]]:
    """Check the captions of those of a data set's photos that have any."""
    photos = zip(dataset["image_id"], undecoded_images(dataset), strict=True)
    checked: dict[ImageId, list[CheckedCaption]] = {}
    for own in checker.check([Caption(text, image, key) for key, image in photos for text in captions.get(key, ())]):
        checked.setdefault(own.image_id, []).append(own)
    return checked


def check_dataset(checker: Checker, dataset: datasets.Dataset, captions: Mapping[ImageId, str]) -> list[CheckedCaption]:
    checked = check_candidates(checker, dataset, {key: [text] for key, text in captions.items()})
    return [own for (own,) in checked.values()]


def caption_rows(captions: Mapping[ImageId, str]) -> list[dict[str, Any]]:
    return [{"image_id": image_id, "caption": caption} for image_id, caption in captions.items()]


def caption_prompts(dataset: datasets.Dataset, prompt: str | None) -> list[str]:
    if prompt is not None or "prompt" not in dataset.column_names:
        return [DEFAULT_PROMPT if prompt is None else prompt] * len(dataset)
    prompts = [own or DEFAULT_PROMPT for own in dataset["prompt"]]
    if not all(isinstance(own, str) for own in prompts):
        raise InputError("The data set's `prompt` column holds something other than text. Give --prompt.")
    return prompts


def caption_fault(reply: Reply) -> str | None:
    """Why a reply cannot be scored as a caption, or None."""
    return non_answer(reply.text) if reply.answered else reply.status


def describe_unanswered(lost: Mapping[ImageId, str], total: int) -> str:
    names = listed(f"{image_id} ({reason})" for image_id, reason in lost.items())
    hint = f" {MORE_ROOM}" if Status.TRUNCATED in lost.values() else ""
    return f"{len(lost)} of {total} photos got no caption: {names}.{hint}"
