"""The router's frozen picture encoder: the vision half of CLIP or SigLIP."""

from collections.abc import Iterable

import torch
import transformers
from PIL import Image
from torch import Tensor
from tqdm.auto import tqdm
from transformers import AutoConfig, AutoImageProcessor, AutoModel

from trl_vlm_halluc.errors import InputError, listed
from trl_vlm_halluc.kernels import frozen
from trl_vlm_halluc.models.features import FeatureCache, fingerprint
from trl_vlm_halluc.vision import ImageSource, image_digest, open_image
from trl_vlm_halluc.vision.transformers_detector import quiet_transformers


class Encoder:
    def __init__(self, name: str) -> None:
        try:
            with quiet_transformers():  # or it lists the text half's weights as unused
                config = AutoConfig.from_pretrained(name, trust_remote_code=False)
                model, loading = AutoModel.from_pretrained(
                    name, config=getattr(config, "vision_config", config), dtype=torch.float32, output_loading_info=True
                )
            self.processor = AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
        except (OSError, ValueError) as error:
            raise InputError(f"The encoder {name} could not be loaded: {str(error).splitlines()[0]}") from error
        if not model.config.model_type.startswith(("clip", "siglip")) or loading["missing_keys"]:
            lacks = f" It lacks {listed(loading['missing_keys'], 3)}." if loading["missing_keys"] else ""
            raise InputError(f"The encoder {name} is not a CLIP or SigLIP model.{lacks}")
        self.cache = FeatureCache(
            fingerprint(model.parameters(), transformers.__version__, self.processor.to_json_string())
        )
        self.model = frozen(model)

    @torch.no_grad()
    def run(self, image: Image.Image) -> Tensor:
        """The features [D] of a picture, without the cache."""
        inputs = self.processor(images=image, return_tensors="pt").to(self.model.device)
        return self.model(**inputs).pooler_output[0].cpu()

    def __call__(self, image: ImageSource) -> Tensor:
        return self.cache.get(image_digest(image), lambda: {"pooled": self.run(open_image(image))})["pooled"]

    def encode_all(self, images: Iterable[ImageSource]) -> Tensor:
        return torch.stack([self(image) for image in tqdm(images, "Encoding", unit="photo", delay=1)])
