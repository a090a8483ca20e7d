"""An ultralytics model, with that library's side effects switched off."""

import importlib
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from pickle import UnpicklingError
from types import ModuleType
from typing import Any

from PIL import Image

from trl_vlm_halluc.errors import InputError, import_extra
from trl_vlm_halluc.storage import cache_dir
from trl_vlm_halluc.vision.detector import SCORE_FLOOR, Detector, files_digest


class UltralyticsDetector(Detector):
    """A weights file, or the name of official weights such as "yolo11n.pt", which are downloaded once."""

    def __init__(self, name: str, image_size: int | None = None) -> None:
        self.name = name
        self.image_size = image_size

    def _identity(self) -> list[Any]:
        return ["ultralytics", files_digest([self._weights]), self.image_size]

    @cached_property
    def _weights(self) -> Path:
        if Path(self.name).is_file():
            return Path(self.name)
        if Path(self.name).name == self.name:
            if (downloaded := cache_dir("ultralytics") / self.name).is_file():
                return downloaded
            downloads = _import_ultralytics().utils.downloads
            if self.name in downloads.GITHUB_ASSETS_NAMES:
                return Path(downloads.attempt_download_asset(downloaded))
        raise InputError(f"No such detector weights: {self.name}.")

    @cached_property
    def _model(self) -> Any:
        ultralytics = _import_ultralytics()
        try:
            model = ultralytics.YOLO(self._weights)
        except (TypeError, KeyError, EOFError, RuntimeError, UnpicklingError) as error:
            raise InputError(f"{self.name} could not be loaded as an ultralytics model: {error}") from error
        if model.task not in {"detect", "segment", "pose"}:
            raise InputError(f"{self.name} is a model for the task '{model.task}', which gives no upright boxes.")
        return model

    def _class_names(self) -> dict[int, str]:
        return dict(self._model.names)

    def _predict(self, image: Image.Image) -> Iterable[tuple[int, float, Sequence[float]]]:
        size = {"imgsz": self.image_size} if self.image_size else {}
        with _process_kept():
            # Always a PIL image: ultralytics would take an array to be BGR.
            (result,) = self._model.predict(image, conf=SCORE_FLOOR, verbose=False, **size)
        return zip(result.boxes.cls.tolist(), result.boxes.conf.tolist(), result.boxes.xyxy.tolist(), strict=True)


def _import_ultralytics() -> ModuleType:
    """Import it with no analytics, crash reports or installing of packages. The user's settings file is left alone."""
    with _process_kept():
        os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false")  # read once, on import
        ultralytics = import_extra("ultralytics", "ultralytics")
        # These two also cover a program that imported it before we did.
        importlib.import_module("ultralytics.utils.events").events.enabled = False
        ultralytics.utils.checks.AUTOINSTALL = False
    return ultralytics


@contextmanager
def _process_kept() -> Iterator[None]:
    """Undo what ultralytics does to the whole process. Its thread settings would slow the training that follows."""
    import torch

    environment, threads, pil_open, torch_save = dict(os.environ), torch.get_num_threads(), Image.open, torch.save
    try:
        yield
    finally:
        Image.open, torch.save = pil_open, torch_save
        torch.set_num_threads(threads)
        for name in os.environ.keys() - environment.keys():
            del os.environ[name]
        os.environ.update(environment)
