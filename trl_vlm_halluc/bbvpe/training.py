"""From collected scores to a router."""

import logging
from dataclasses import asdict

import datasets
import torch
from tqdm.auto import tqdm

from trl_vlm_halluc.bbvpe.encoder import Encoder
from trl_vlm_halluc.bbvpe.fitting import fit, has_one_best, validated_gain
from trl_vlm_halluc.bbvpe.router import FILES, FORMAT_VERSION, Router
from trl_vlm_halluc.bbvpe.scores import load_scores
from trl_vlm_halluc.bbvpe.settings import RouterConfig
from trl_vlm_halluc.bbvpe.visual_prompts import PoolSource
from trl_vlm_halluc.evaluation.photos import undecoded_images
from trl_vlm_halluc.models.saved import training_image
from trl_vlm_halluc.storage import Output, StrPath, absolute_if_local
from trl_vlm_halluc.vision.images import summarize

logger = logging.getLogger(__name__)


def train_router(
    scores: datasets.Dataset | StrPath,
    output_dir: StrPath | None = None,
    config: RouterConfig | None = None,
    *,
    custom_prompts: PoolSource = None,
    overwrite_output_dir: bool = False,
) -> Router:
    """Train a router on the result of `collect_scores`, given as a data set, a folder or a Hub id.

    Args:
        custom_prompts: Your own visual prompts among those scored. They are needed only to draw with the result.
    """
    config = config or RouterConfig()
    inputs = [scores, config.encoder]
    output = Output(output_dir, "router train", files=FILES, inputs=inputs, overwrite=overwrite_output_dir)
    dataset, collected = load_scores(scores)
    images = tqdm(undecoded_images(dataset), "Reading photos", len(dataset), unit="photo", delay=1)
    prompts, summaries = collected["visual_prompts"], list(map(summarize, images))
    values = torch.tensor([[row[prompt] for prompt in prompts] for row in dataset["scores"]])
    output.claim(asdict(config) | {"scores": [collected, values.tolist(), [photo.digest for photo in summaries]]})
    encoder = Encoder(config.encoder)
    features = encoder.encode_all(undecoded_images(dataset))

    gain = validated_gain(features, values, [photo.digest for photo in summaries], config)
    description = {
        "format_version": FORMAT_VERSION,
        "model": collected["model"],
        "visual_prompts": prompts,
        "localiser": collected["localiser"],
        "training": asdict(config) | {"encoder": absolute_if_local(config.encoder)},
        "score": collected["score"],
        "pictures": len(values),
        "pictures_with_one_best": int(has_one_best(values).sum()),
        "mean_scores": dict(zip(prompts, values.mean(0).tolist(), strict=True)),
        "validation_gain": gain._asdict(),
        "draws": gain.low > 0 or not config.require_gain,
    }
    photos = list(map(training_image, dataset["image_id"], summaries, strict=True))
    router = Router(description, fit(features, values, config), photos, custom_prompts)
    router.encoder = encoder
    logger.log(logging.INFO if router.draws else logging.WARNING, router.verdict)
    if output_dir is not None:
        router.save(output)
    return router
