"""Use a router: in front of a client, or to write marked pictures."""

import glob
import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path, PurePosixPath
from typing import Any

import datasets
from PIL import Image
from tqdm.auto import tqdm

from trl_vlm_halluc import bbvpe
from trl_vlm_halluc.bbvpe.asking import as_shown
from trl_vlm_halluc.bbvpe.localisers import Localiser
from trl_vlm_halluc.bbvpe.settings import LocaliserConfig
from trl_vlm_halluc.bbvpe.visual_prompts import NONE, Box, PoolSource, VisualPrompt, mark, named_prompt
from trl_vlm_halluc.clients import Client, Reply, Request, load_client
from trl_vlm_halluc.data import write_jsonl
from trl_vlm_halluc.data.ids import IMAGE_SUFFIXES
from trl_vlm_halluc.errors import InputError
from trl_vlm_halluc.evaluation.photos import photos_digest, undecoded_images
from trl_vlm_halluc.storage import Output, StrPath, absolute_if_local, short_digest
from trl_vlm_halluc.vision import ImageSource

logger = logging.getLogger(__name__)

CHOICES = "choices.jsonl"


def warn_of_other_model(router: bbvpe.Router, client: Client) -> None:
    if (trained_for := router.description["model"]) != absolute_if_local(client.name):
        logger.warning(f"The router was trained for {trained_for}. What suits one model rarely suits {client.name}.")


class RoutedClient:
    """A client that shows its model each picture as the router marks it.

    Args:
        localiser: In place of the router's own.
    """

    def __init__(
        self, model: Client | StrPath, router: bbvpe.Router | StrPath, localiser: Localiser | None = None
    ) -> None:
        self.router = bbvpe.Router.from_pretrained(router)
        self.pool, self.localiser = self.router.pool, localiser or Localiser(self.router.localiser)
        self.client = load_client(model)
        warn_of_other_model(self.router, self.client)
        self.name = f"{self.client.name} with a router"
        self.fingerprint = short_digest(
            [self.client.fingerprint, self.router.fingerprint, asdict(self.localiser.config)]
        )
        self.trained_on: Sequence[dict[str, Any]] = [*self.client.trained_on, *self.router.trained_on]

    def shown(self, image: ImageSource) -> ImageSource:
        prompt = self.router.choose(image)
        return as_shown(image, prompt, _boxes(image, prompt, self.localiser), self.pool)

    def ask(self, requests: Iterable[Request], max_new_tokens: int) -> Iterator[list[Reply]]:
        routed = (Request(None if image is None else self.shown(image), prompts) for image, prompts in requests)
        return self.client.ask(routed, max_new_tokens)


def _boxes(image: ImageSource, prompt: str, localiser: Localiser) -> list[Box]:
    """Localising costs far more than routing, and `none` does not need it."""
    return [] if prompt == NONE else localiser(image)


def apply_router(
    router: bbvpe.Router | StrPath | None,
    dataset: datasets.Dataset,
    output_dir: StrPath,
    *,
    visual_prompt: str | VisualPrompt | None = None,
    localiser: Localiser | LocaliserConfig | str | None = None,
    custom_prompts: PoolSource = None,
    overwrite: bool = False,
) -> list[dict[str, Any]]:
    """Write each photo, marked, as a PNG file, and `choices.jsonl`. Returns the rows of that file.

    Args:
        router: A router, its folder or its Hub id. It may be None where `visual_prompt` is given.
        dataset: Photos, as from `load_images(folder, detector=None)`.
        visual_prompt: Draw this one on every photo, in place of the router's choice.
        localiser: In place of the router's own.
        custom_prompts: Your own visual prompts in the router's pool.
        overwrite: Replace files in `output_dir` that another job wrote, or that were changed since.
    """
    if router is None and visual_prompt is None:
        raise InputError("Give --router, or --visual_prompt to draw the same one on every photo.")
    loaded = None if router is None else bbvpe.Router.from_pretrained(router, custom_prompts)
    pool = loaded.pool if loaded else {}
    if visual_prompt is not None and visual_prompt not in pool:
        visual_prompt, pool[visual_prompt] = named_prompt(visual_prompt)
    if not isinstance(localiser, Localiser):
        localiser = Localiser(localiser or (loaded.localiser if loaded else None), dataset)

    images, ids = undecoded_images(dataset), list(dataset["image_id"])
    paths = [image["path"] for image in images]
    names = _file_names(ids, paths)
    files = [*map(glob.escape, names), CHOICES]
    output = Output(output_dir, "router apply", files=files, inputs=[router, *paths], overwrite=overwrite)
    job = {"router": loaded and loaded.fingerprint, "visual_prompt": visual_prompt, "photos": photos_digest(dataset)}
    rows = []
    with output.claim(job | asdict(localiser.config)).writing() as staged:
        for image, image_id, name in zip(tqdm(images, "Marking", unit="photo"), ids, names, strict=True):
            prompt = loaded.choose(image) if loaded and visual_prompt is None else str(visual_prompt)
            boxes = _boxes(image, prompt, localiser)
            _save(mark(image, pool[prompt], boxes), staged / name)
            rows.append({"image_id": image_id, "visual_prompt": prompt, "file_name": name, "boxes": boxes})
        write_jsonl(staged / CHOICES, rows)
    return rows


def _save(picture: Image.Image, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    picture.save(path, "PNG", compress_level=1)  # JPEG would smear thin red lines


def _file_names(image_ids: list[Any], paths: list[str | None]) -> list[str]:
    """Each photo's own name and subfolder where it has them. An id cannot lead out of the folder."""
    stems = []
    for image_id, path in zip(image_ids, paths, strict=True):
        own = Path(path or "").name
        text = own if isinstance(image_id, int) and str(image_id) in own else str(image_id)
        parts = text.replace("\\", "/").replace(":", "_").split("/")
        name = PurePosixPath(*[part for part in parts if part.strip(".")] or ["photo"])
        stems.append(str(name.with_suffix("") if name.suffix.lower() in IMAGE_SUFFIXES else name))
    names, taken = [], set()
    for stem in stems:
        while stem.casefold() in taken:
            stem += "_"
        taken.add(stem.casefold())
        names.append(f"{stem}.png")
    return names
