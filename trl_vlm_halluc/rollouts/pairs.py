"""`pairs`: preference pairs of a model's own captions, for TRL's `DPOTrainer`."""

import base64
import logging
import tempfile
from collections.abc import Iterator
from statistics import fmean
from typing import Any

import datasets

from trl_vlm_halluc.claims.ranking import expected, preference
from trl_vlm_halluc.clients import Client, load_client, resuming
from trl_vlm_halluc.clients.api import encode_jpeg
from trl_vlm_halluc.clients.base import SAMPLING_TEMPERATURE, Sampled
from trl_vlm_halluc.errors import InputError
from trl_vlm_halluc.evaluation.captioning import ask_for_captions, caption_job, caption_prompts, check_candidates
from trl_vlm_halluc.evaluation.photos import photo_files, undecoded_images
from trl_vlm_halluc.processes import is_main_process
from trl_vlm_halluc.prompts import MAX_CAPTION_TOKENS
from trl_vlm_halluc.storage import Output, StrPath
from trl_vlm_halluc.verifiers import Checker

logger = logging.getLogger(__name__)

_FILES = ("data-*.arrow", "dataset_info.json", "state.json")
_MESSAGES = datasets.List({"role": datasets.Value("string"), "content": datasets.Value("string")})
_FEATURES = datasets.Features(
    images=datasets.List(datasets.Image()), prompt=_MESSAGES, chosen=_MESSAGES, rejected=_MESSAGES
)


def write_pairs(
    model: Client | StrPath,
    dataset: datasets.Dataset,
    output_dir: StrPath,
    *,
    prompt: str | None = None,
    max_new_tokens: int = MAX_CAPTION_TOKENS,
    num_generations: int = 4,
    temperature: float = SAMPLING_TEMPERATURE,
    seed: int = 0,
    checker: Checker | None = None,
    overwrite: bool = False,
) -> int:
    """Write a folder that `datasets.load_from_disk` opens, with at most one pair a photo, and return their number.

    `model`, `dataset` and `prompt` are as in `caption_images`. Called again after a stop, it resumes.
    """
    if num_generations < 2 or not temperature > 0:
        raise InputError("A pair needs num_generations of 2 or more, and a temperature above 0.")
    output = Output(output_dir, "pairs", files=_FILES, inputs=[model, *photo_files(dataset)], overwrite=overwrite)
    client, prompts, checker = load_client(model), caption_prompts(dataset, prompt), checker or Checker()
    job = caption_job(client, dataset, prompts, max_new_tokens, checker)
    with resuming(output.claim(job | {"sampling": [num_generations, temperature, seed]})):
        draws = range(seed * num_generations, (seed + 1) * num_generations)
        asked = [[Sampled(text, draw, temperature) for draw in draws] for text in prompts]
        candidates, _ = ask_for_captions(client, dataset, asked, max_new_tokens)
        checked = check_candidates(checker, dataset, candidates)
        pairs = {key: pair for key, own in checked.items() if (pair := preference(own))}
        if not pairs:
            raise InputError(
                f"None of the {len(dataset)} photos has two captions that differ in truth and not in length. Give more "
                "photos, or raise --num_generations or --temperature."
            )

        def rows() -> Iterator[dict[str, Any]]:
            for key, image, text in zip(dataset["image_id"], undecoded_images(dataset), prompts, strict=True):
                if key in pairs:
                    chosen, rejected = ([{"role": "assistant", "content": own.caption}] for own in pairs[key])
                    yield {
                        # Encoded anew, so that a data set that is shared holds no path and no place.
                        "images": [{"bytes": base64.b64decode(encode_jpeg(image)), "path": None}],
                        "prompt": [{"role": "user", "content": text}],
                        "chosen": chosen,
                        "rejected": rejected,
                    }

        if is_main_process():
            with output.writing() as staged, tempfile.TemporaryDirectory() as scratch:
                datasets.Dataset.from_generator(rows, _FEATURES, scratch, fingerprint=output.key).save_to_disk(staged)
    for name, side in zip(("Chosen", "Rejected"), zip(*pairs.values(), strict=True), strict=True):
        false, true = map(fmean, zip(*(expected(own.claims) for own in side), strict=True))
        length = fmean(len(own.caption.split()) for own in side)
        logger.info(f"{name}: {length:.0f} words, with {false:.1f} false and {true:.1f} true claims by the verifier.")
    return len(pairs)
