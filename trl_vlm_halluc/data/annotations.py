"""Annotation files of any format, merged and read with a vocabulary."""

import logging
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from trl_vlm_halluc.data.folders import find_files
from trl_vlm_halluc.data.formats import read_json_annotations
from trl_vlm_halluc.data.ids import ImageId, ImageIndex, normalize_id, repeated
from trl_vlm_halluc.data.labels import ImageLabels
from trl_vlm_halluc.data.open_images import read_open_images
from trl_vlm_halluc.data.xml_formats import read_xml
from trl_vlm_halluc.data.yolo import holds_yolo_labels, is_yolo, read_yolo
from trl_vlm_halluc.errors import InputError, listed
from trl_vlm_halluc.objects import Vocabulary, VocabularySource, load_vocabulary
from trl_vlm_halluc.storage import StrPath

logger = logging.getLogger(__name__)

AnnotationPaths = StrPath | Sequence[StrPath]

_MANY_IMAGES = 100  # fewer may lack most classes by chance


class Annotations(Mapping[ImageId, ImageLabels]):
    """What is known about each image. The values keep the files' own labels; the methods give classes."""

    def __init__(self, images: Iterable[ImageLabels], vocabulary: Vocabulary) -> None:
        # An image that a captions file lists with no caption is not known to be empty.
        self._images = {image.image_id: image for image in images if image.labels is not None or image.references}
        self.vocabulary = vocabulary
        self._classes: dict[str, str | None] = {}
        self._ruled_out: dict[str, str | None] = {}

    def __getitem__(self, image_id: ImageId) -> ImageLabels:
        return self._images[image_id]

    def __iter__(self) -> Iterator[ImageId]:
        return iter(self._images)

    def __len__(self) -> int:
        return len(self._images)

    def objects(self, image_id: ImageId) -> list[str]:
        """The classes that the image's labels or reference captions name, sorted. CHAIR counts both as true."""
        image = self[image_id]
        mentioned = {mention.name for caption in image.references for mention in self.vocabulary.find(caption)}
        return sorted(self._classes_of(image.labels) | mentioned)

    def uncertain_objects(self, image_id: ImageId) -> list[str]:
        """The classes that a detector scored between its thresholds or does not know, or that partial labels omit."""
        image = self[image_id]
        if image.uncertain_labels is None and image.absent_labels is None:
            return []
        uncertain = self._classes_of(image.uncertain_labels)
        if image.detector_classes:
            uncertain |= set(self.vocabulary.classes) - self._classes_of(image.detector_classes)
        if image.absent_labels is not None:
            uncertain |= set(self.vocabulary.classes).difference(map(self._class_ruled_out_by, image.absent_labels))
        return sorted(uncertain.difference(self.objects(image_id)))

    def absent_objects(self, image_id: ImageId) -> list[str]:
        """The classes that a caption would invent by naming them."""
        return sorted(set(self.vocabulary.classes).difference(self.objects(image_id), self.uncertain_objects(image_id)))

    def class_of(self, label: str) -> str | None:
        if label not in self._classes:
            self._classes[label] = self.vocabulary.class_of_label(label)
        return self._classes[label]

    def _class_ruled_out_by(self, label: str) -> str | None:
        if label not in self._ruled_out:
            self._ruled_out[label] = self.vocabulary.class_ruled_out_by(label)
        return self._ruled_out[label]

    def _classes_of(self, labels: Iterable[str] | None) -> set[str]:
        return {name for label in labels or () if (name := self.class_of(label))}

    @cached_property
    def unknown_labels(self) -> Counter[str]:
        """The labels that the vocabulary has no class for, with the number of images that have each."""
        counts = Counter(label for image in self._images.values() for label in dict.fromkeys(image.labels or ()))
        return Counter({label: count for label, count in counts.items() if not self.class_of(label)})

    def report_unknown_labels(self) -> None:
        """Warn of labels that will be ignored. If that is all of them, the vocabulary is the wrong one."""
        if not self.unknown_labels:
            return
        labels = listed(f"{label} ({count})" for label, count in self.unknown_labels.most_common())
        covered = (
            image.detector_classes or [*(image.labels or ()), *(image.absent_labels or ())] for image in self.values()
        )
        if not any(map(self._classes_of, covered)):
            raise InputError(
                f"Every label is outside the vocabulary '{self.vocabulary.name}': {labels}. "
                "Give your own classes with --vocabulary."
            )
        logger.warning(
            f"Labels outside the vocabulary '{self.vocabulary.name}' are ignored (images with each): {labels}."
        )

    def report_unused_classes(self) -> None:
        """Warn where many complete labels use few of the classes, as Pascal VOC's use 20 of COCO's 80."""
        if len(self) < _MANY_IMAGES or any(
            image.references or image.detector_classes or image.absent_labels is not None for image in self.values()
        ):
            return
        used = self._classes_of({label for image in self.values() for label in image.labels or ()})
        if 2 * len(used) < len(classes := self.vocabulary.classes):
            logger.warning(
                f"The labels use {len(used)} of the {len(classes)} classes in the vocabulary '{self.vocabulary.name}', "
                f"so naming another always counts as invented: {listed(name for name in classes if name not in used)}. "
                "If those were not looked for, give the classes that were with --vocabulary."
            )

    @cached_property
    def index(self) -> ImageIndex:
        return ImageIndex({image_id: image.file_name for image_id, image in self._images.items()})

    def match(self, keys: Iterable[Any], where: object = "The file") -> list[ImageId]:
        """The id of the image that each number or file name means. Unknown and repeated images are an error."""
        normal = [normalize_id(key) for key in keys]
        return self._checked(normal, self.index.resolve(normal), where)

    def match_files(self, names: Sequence[str], where: object) -> list[ImageId]:
        """As `match`, for the paths of photos."""
        return self._checked(names, [self.index.by_name(name) for name in names], where)

    def _checked(self, keys: Sequence[ImageId], found: Sequence[ImageId | None], where: object) -> list[ImageId]:
        if unknown := [key for key, image_id in zip(keys, found, strict=True) if image_id is None]:
            known = listed(self[image_id].file_name or image_id for image_id in list(self)[:3])
            raise InputError(
                f"{where} has {len(unknown)} of {len(keys)} images that are unknown to the annotations, or whose name "
                f"fits several: {listed(unknown)}. The annotations cover {len(self)} images, such as {known}."
            )
        ids = [image_id for image_id in found if image_id is not None]
        if twice := set(repeated(ids)):
            duplicates = (key for key, image_id in zip(keys, ids, strict=True) if image_id in twice)
            raise InputError(f"{where} has duplicates, which mean the same annotated image: {listed(duplicates)}.")
        return ids


def load_annotations(paths: AnnotationPaths, vocabulary: VocabularySource = None) -> Annotations:
    """Read annotation files with a vocabulary (anything that `load_vocabulary` takes; COCO's by default)."""
    annotations = Annotations(read_annotations(paths), load_vocabulary(vocabulary))
    if not annotations:
        raise InputError(f"{listed(_as_paths(paths))} annotates no image.")
    annotations.report_unknown_labels()
    annotations.report_unused_classes()
    if any(image.absent_labels is not None for image in annotations.values()):
        logger.warning(
            "These labels are partial: an object counts as invented only where it was checked and found absent. "
            "Rates are lower than with complete labels, and do not compare with them."
        )
    return annotations


def read_annotations(paths: AnnotationPaths) -> list[ImageLabels]:
    """The labels and captions in these files, in their own words, merged image by image."""
    files = _as_paths(paths)
    if missing := [path for path in files if not path.exists()]:
        raise InputError(f"No such annotation file: {listed(missing)}.")
    readers = {path: _reader(path) for path in files}
    images: list[ImageLabels] = []
    for reader in read_yolo, read_xml, read_open_images:
        if group := [path for path in files if readers[path] is reader]:
            images = merge(images, reader(group), group[0])
    for path in files:
        if readers[path] is None:
            images = merge(images, read_json_annotations(path), path)
    return images


def _reader(path: Path) -> Callable[[Sequence[Path]], list[ImageLabels]] | None:
    """The reader of a format whose files are read together. None for JSON, where each file stands alone."""
    if path.is_dir() and find_files(path, {".xml"}) and not holds_yolo_labels(path):
        return read_xml
    if is_yolo(path):
        return read_yolo
    return {".xml": read_xml, ".csv": read_open_images, ".tsv": read_open_images}.get(path.suffix.lower())


def _as_paths(paths: AnnotationPaths) -> list[Path]:
    return list(dict.fromkeys(map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths)))


def merge(known: list[ImageLabels], new: list[ImageLabels], where: object) -> list[ImageLabels]:
    """Add one file's images to those of the files before it. File names decide where both have them, else ids."""
    if not known:
        return new
    by_id = {image.image_id: image for image in known}
    index = ImageIndex({image.image_id: image.file_name for image in known})
    added, clashes, joined = [], [], set()
    for image in new:
        same_id = by_id.get(image.image_id)
        if same_id and (not same_id.file_name or image.file_name in (None, same_id.file_name)):
            target: ImageId | None = image.image_id
        else:
            target = index.by_name(image.file_name or str(image.image_id))
        if target is None and same_id is None:
            added.append(image)
        elif target is None or target in joined or not _absorb(by_id[target], image):
            clashes.append(image.image_id)
        joined.add(target)
    if clashes:
        raise InputError(
            f"{where} repeats images of the files before it, with other file names or other boxes: {listed(clashes)}."
        )
    return known + added


def _absorb(image: ImageLabels, other: ImageLabels) -> bool:
    """Add `other` to `image`, unless their boxes show that they are different images or rival labels."""
    if image.boxes is not None and other.boxes is not None and image.boxes != other.boxes:
        return False
    if other.boxes is not None:
        image.boxes, image.size = other.boxes, other.size
    if other.labels is not None:
        image.labels = [*(image.labels or []), *other.labels]
    if other.uncertain_labels is not None:
        image.uncertain_labels, image.detector_classes = other.uncertain_labels, other.detector_classes
    if other.absent_labels is not None:
        image.absent_labels = [*(image.absent_labels or []), *other.absent_labels]
    image.file_name = image.file_name or other.file_name
    image.references += [caption for caption in other.references if caption not in image.references]
    return True
