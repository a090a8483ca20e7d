"""Any object detector of transformers."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from PIL import Image

from trl_vlm_halluc.errors import InputError, listed
from trl_vlm_halluc.vision.detector import SCORE_FLOOR, Detector, files_digest

_MODEL_FILES = {".json", ".safetensors", ".bin"}
# Ids that COCO never annotated. DETR's config names them ("hat", "window"), but the model cannot find them.
_COCO_GAPS = (0, 12, 26, 29, 30, 45, 66, 68, 69, 71, 83, 91)


@contextmanager
def quiet_transformers() -> Iterator[None]:
    from transformers import logging

    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)


def config_file(name: str) -> Path:
    """A folder's config.json, or that of the Hub commit that is downloaded already, else of the newest."""
    if Path(name).is_dir():
        return Path(name, "config.json")
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(name, "config.json")
        return Path(cached if isinstance(cached, str) else hf_hub_download(name, "config.json"))
    except (OSError, ValueError) as error:
        raise InputError(
            f"The detector {name} is not a folder, and could not be downloaded from the Hub: {error}"
        ) from error


class TransformersDetector(Detector):
    """A Hub id or folder for `AutoModelForObjectDetection`, at `image_size` pixels or else at the model's own size."""

    _auto_classes = "AutoModelForObjectDetection", "AutoImageProcessor"

    def __init__(self, name: str, image_size: int | None = None) -> None:
        self.name = name
        self.image_size = image_size

    def _identity(self) -> list[Any]:
        if self._commit:
            return ["transformers", self.name, self._commit, self.image_size]
        files = (path for path in Path(self.name).iterdir() if path.suffix in _MODEL_FILES)
        return ["transformers", files_digest(files), self.image_size]

    @cached_property
    def _commit(self) -> str | None:
        return None if Path(self.name).is_dir() else config_file(self.name).parent.name

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        import torch
        import transformers

        from trl_vlm_halluc.kernels import frozen

        auto_model, auto_processor = (getattr(transformers, name) for name in self._auto_classes)
        try:
            with quiet_transformers():  # DETR prints a table of unused counters; what matters is checked below
                model, loading = auto_model.from_pretrained(
                    self.name, revision=self._commit, dtype=torch.float32, output_loading_info=True
                )
            processor = auto_processor.from_pretrained(self.name, revision=self._commit)
        except (OSError, ValueError) as error:
            cause = str(error).splitlines()[0]
            raise InputError(f"{self.name} could not be loaded as an object detector: {cause}") from error
        if missing := sorted(key for key in loading["missing_keys"] if not key.endswith("num_batches_tracked")):
            raise InputError(f"{self.name} is not a trained object detector: it lacks {listed(missing, 3)}.")
        return frozen(model), processor

    def _class_names(self) -> dict[int, str]:
        names = self._loaded[0].config.id2label
        gaps = _COCO_GAPS if len(names) in (91, 92) and (names[1], names[90]) == ("person", "toothbrush") else ()
        return {index: name for index, name in names.items() if name != "N/A" and index not in gaps}

    def _predict(self, image: Image.Image) -> Iterable[tuple[int, float, Sequence[float]]]:
        import torch

        model, processor = self._loaded
        inputs = processor(images=image, return_tensors="pt", **self._resizing(processor)).to(model.device)
        with torch.inference_mode():
            outputs = model(**inputs)
        (found,) = processor.post_process_object_detection(
            outputs, threshold=SCORE_FLOOR, target_sizes=[(image.height, image.width)]
        )
        return zip(found["labels"].tolist(), found["scores"].tolist(), found["boxes"].tolist(), strict=True)

    def _resizing(self, processor: Any) -> dict[str, Any]:
        if not (size := self.image_size):
            return {}
        if processor.size.get("shortest_edge"):
            return {"size": {"shortest_edge": size, "longest_edge": round(size * 5 / 3)}}  # DETR's 800 to 1333
        return {"size": {"height": size, "width": size}}
