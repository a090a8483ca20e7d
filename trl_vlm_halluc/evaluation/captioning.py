"""Caption photos with any client."""

import logging
from collections.abc import Mapping
from typing import Any

import datasets

from trl_vlm_halluc.claims import CheckedCaption, sentences
from trl_vlm_halluc.claims.replies import non_answer
from trl_vlm_halluc.clients import Client, Reply, Request, Status, ask_all, load_client, resuming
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
        overwrite: Replace an `output` that another job wrote, or that was changed since.
    """
    file = Output(output, "caption", inputs=[model, *photo_files(dataset)], overwrite=overwrite)
    client, prompts = load_client(model), caption_prompts(dataset, prompt)
    job: dict[str, Any] = {
        "model": client.fingerprint,
        "photos": photos_digest(dataset),
        "prompt": sorted(set(prompts)),
    }
    checker = Checker() if check is True else check
    job["check"] = checker and checker.settings
    with resuming(file.claim(job | {"max_new_tokens": max_new_tokens, "whole_sentences": whole_sentences})):
        requests = (Request(image, [text]) for image, text in zip(undecoded_images(dataset), prompts, strict=True))
        answers = ask_all(client, requests, max_new_tokens, total=len(dataset), description="Captioning")
        replies = {image_id: reply for image_id, (reply,) in zip(dataset["image_id"], answers, strict=True)}

        captions = {image_id: reply.text for image_id, reply in replies.items() if reply.answered}
        if whole_sentences:
            captions |= _whole_sentences(replies)
        if checker:
            captions = {own.image_id: own.fixed for own in check_dataset(checker, dataset, captions)}
        if output is not None and captions and is_main_process():
            with file.writing() as staged:
                write_jsonl(staged, caption_rows(captions))
        if lost := {image_id: reply.status for image_id, reply in replies.items() if not reply.answered}:
            rest = f" The other {len(captions)} are in {output}." if output is not None and captions else ""
            raise InputError(describe_unanswered(lost, len(replies)) + rest)
    return captions


def check_dataset(checker: Checker, dataset: datasets.Dataset, captions: Mapping[ImageId, str]) -> list[CheckedCaption]:
    """Check those of a data set's photos that have a caption."""
    photos = zip(dataset["image_id"], undecoded_images(dataset), strict=True)
    return checker.check([Caption(captions[key], image, key) for key, image in photos if key in captions])


def _whole_sentences(replies: Mapping[ImageId, Reply]) -> dict[ImageId, str]:
    """The cut-off captions that have a whole sentence. Half a sentence is still better than no caption."""
    cut = {key: reply.text for key, reply in replies.items() if reply.status == Status.TOKEN_LIMIT}
    whole = {key: text for key in cut if (text := sentences.whole_sentences(cut[key]))}
    if halves := [key for key in cut if key not in whole]:
        logger.warning(
            f"{len(halves)} captions end within their first sentence: {listed(halves)}. Raise --max_new_tokens."
        )
    return whole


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
