"""What every detector has in common: a cache of raw detections, one file per picture."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

from PIL import Image
from tqdm.auto import tqdm

from trl_vlm_halluc.processes import is_main_process, shared
from trl_vlm_halluc.storage import cache_dir, write_text
from trl_vlm_halluc.vision.images import ImageSource, image_digest, open_image

# Everything above this score is cached, so that thresholds can change with no new detection.
SCORE_FLOOR = 0.05


class Detection(NamedTuple):
    class_id: int
    score: float
    bbox: tuple[float, float, float, float]  # x, y, width, height, in pixels of the upright picture


class Thresholds(NamedTuple):
    """The scores from which an object is present, and from which a weaker one is uncertain."""

    present: float
    uncertain: float


class Detector(ABC):
    """An object detector whose model is loaded only for pictures that the cache does not hold."""

    name: str
    thresholds = Thresholds(present=0.7, uncertain=0.3)  # the defaults that suit its scores

    def looking_for(self, classes: Sequence[str]) -> Self:
        """The detector to label these classes with. Only a zero-shot one can change what it looks for."""
        return self

    @abstractmethod
    def _identity(self) -> list[Any]:
        """All that decides the detections, weights and preprocessing, found without loading the model."""

    @abstractmethod
    def _class_names(self) -> dict[int, str]: ...

    @abstractmethod
    def _predict(self, image: Image.Image) -> Iterable[tuple[int, float, Sequence[float]]]:
        """The class id, score and corners (left, top, right, bottom) of all that scores above `SCORE_FLOOR`."""

    @cached_property
    def classes(self) -> dict[int, str]:
        """The name of each class id that the model can report."""
        return dict(self._cached("classes.json", lambda: list(self._class_names().items())))

    def detect(self, images: Sequence[ImageSource], digests: Sequence[str] | None = None) -> list[list[Detection]]:
        """The detections of each picture, best first. Known `digests` save decoding the pictures that are cached."""
        known = digests or [image_digest(image) for image in images]
        return shared(lambda part: self._detect(range(len(known))[part], images, known))

    def _detect(self, rows: range, images: Sequence[ImageSource], digests: Sequence[str]) -> list[list[Detection]]:
        # Cached pictures stay out of the bar, where they would spoil the time remaining.
        new = [index for index in rows if not (self._folder / _entry(digests[index])).exists()]
        for index in tqdm(new, desc="Detecting objects", unit="photo", disable=not (new and is_main_process())):
            self.detections(images[index], digests[index])
        return [self.detections(images[index], digests[index]) for index in rows]

    def detections(self, source: ImageSource, digest: str) -> list[Detection]:
        """Those of one picture, from the cache if it has them."""
        rows = self._cached(_entry(digest), lambda: self.run(open_image(source)))
        return [Detection(class_id, score, tuple(bbox)) for class_id, score, bbox in rows]

    def run(self, image: Image.Image) -> list[Detection]:
        """Detect without the cache."""
        # One picture at a time: padding it to its neighbours in a batch would change its scores.
        found = []
        for class_id, score, corners in self._predict(image):
            left, top, right, bottom = (
                min(max(value, 0.0), limit) for value, limit in zip(corners, image.size * 2, strict=True)
            )
            bbox = round(left, 2), round(top, 2), round(right - left, 2), round(bottom - top, 2)
            found.append(Detection(int(class_id), round(score, 5), bbox))
        return sorted(found, key=lambda detection: -detection.score)

    @cached_property
    def fingerprint(self) -> str:
        """Changes whenever the detections may."""
        return hashlib.sha256(json.dumps([*self._identity(), SCORE_FLOOR]).encode()).hexdigest()[:24]

    @cached_property
    def _folder(self) -> Path:
        return cache_dir("detections") / self.fingerprint

    def _cached(self, name: str, compute: Callable[[], Any]) -> Any:
        path = self._folder / name
        try:
            return json.loads(path.read_bytes())
        except FileNotFoundError, ValueError:  # a power cut can leave even a renamed file short
            pass
        value = compute()
        write_text(path, json.dumps(value))
        return value


def _entry(digest: str) -> str:
    return f"{digest[:2]}/{digest}.json"


def files_digest(paths: Iterable[Path]) -> str:
    """A hash of the contents of a local model's files."""
    digest = hashlib.sha256()
    for path in sorted(paths):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
