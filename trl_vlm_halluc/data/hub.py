"""Data sets on the Hub or on disk, in the columns that this package uses."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import datasets

from trl_vlm_halluc.data.annotations import AnnotationPaths, Annotations, load_annotations, merge
from trl_vlm_halluc.data.dataset import FEATURES, detected_labels, label_columns, load_images, to_dataset
from trl_vlm_halluc.data.ids import ImageId, ids_from_names, normalize_id, normalize_path, repeated, require_unique
from trl_vlm_halluc.data.labels import Box, ImageLabels
from trl_vlm_halluc.data.photos import check_photos
from trl_vlm_halluc.errors import InputError, listed
from trl_vlm_halluc.objects import VocabularySource, load_vocabulary
from trl_vlm_halluc.storage import StrPath
from trl_vlm_halluc.storage.text import read_text
from trl_vlm_halluc.vision.detector import Detector
from trl_vlm_halluc.vision.detectors import DEFAULT_DETECTOR

_BUILDERS = {".parquet": "parquet", ".arrow": "arrow", ".json": "json", ".jsonl": "json", ".csv": "csv"}
# Where detection data sets keep an object's class, best first.
_CLASS_FIELDS = ("name", "names", "category_name", "category", "categories", "label", "labels", "category_id")


def load_photos(
    images: StrPath | None = None,
    dataset_name: StrPath | datasets.Dataset | None = None,
    *,
    annotations: AnnotationPaths | None = None,
    detector: Detector | StrPath | None = DEFAULT_DETECTOR,
    vocabulary: VocabularySource = None,
    threshold: float | None = None,
    uncertain_threshold: float | None = None,
    dataset_config: str | None = None,
    dataset_split: str | None = None,
    columns: Mapping[str, str] | None = None,
    labels: bool = True,
) -> datasets.Dataset:
    """As `load_images`, from the folder `images` or from a data set.

    Labels come from `annotations`, else from the data set's own `objects`, else from `detector`.

    Args:
        dataset_name: A Hub id, a folder or file that `datasets` reads, a `save_to_disk` folder, or a `Dataset`.
        dataset_config: Its configuration.
        dataset_split: Its split, such as "train[:500]". Needed if it has several.
        columns: Its own names for `image`, `image_id`, `objects`, `references` and `prompt`, where they differ.
        labels: With `False`, only the photos and their ids are read.
    """
    if not labels:
        annotations = detector = None
    if images is not None and dataset_name is None:
        return load_images(
            images, annotations, detector, vocabulary, threshold=threshold, uncertain_threshold=uncertain_threshold
        )
    if images is not None or dataset_name is None:
        raise InputError("Give either --images or --dataset_name.")

    vocabulary = load_vocabulary(vocabulary)
    where = "The data set" if isinstance(dataset_name, datasets.Dataset) else f"The data set {dataset_name}"
    source = _with_our_columns(_load(dataset_name, dataset_config, dataset_split), columns or {}, where)
    ids = _ids(source, where)
    annotated = load_annotations(annotations, vocabulary) if annotations else None
    if annotated:
        ids = annotated.match(ids, where)
    own = _own_labels(source, ids, with_objects=annotated is None) if labels else []
    photos = check_photos([f"image {image_id}" for image_id in ids], source["image"])

    if annotated:
        annotated = Annotations(merge([annotated[image_id] for image_id in ids], own, where), vocabulary)
    elif labels and "objects" in source.column_names:
        annotated = Annotations(own, vocabulary)
        annotated.report_unknown_labels()
    elif detector is not None:
        found = detected_labels(photos, source["image"], detector, vocabulary, threshold, uncertain_threshold)
        renamed = [replace(image, image_id=key) for image, key in zip(found.values(), ids, strict=True)]
        annotated = Annotations(merge(renamed, own, where), vocabulary)

    pictures = source.select_columns([name for name in ("image", "prompt") if name in source.column_names])
    if copies := {row: str(photo.flat_copy) for row, photo in enumerate(photos) if photo.flat_copy}:
        pictures = pictures.map(
            lambda image, row: {"image": {"path": copies[row], "bytes": None} if row in copies else image},
            input_columns="image",
            with_indices=True,
            desc="Converting photos",
        )
    rest = to_dataset({"image_id": ids, **label_columns(annotated, ids, photos)})
    return datasets.concatenate_datasets([pictures.cast_column("image", FEATURES["image"]), rest], axis=1)


def _load(name: StrPath | datasets.Dataset, config: str | None, split: str | None) -> datasets.Dataset:
    if isinstance(name, datasets.Dataset):
        return name.with_format(None)
    path = Path(name)
    try:
        if (path / "state.json").exists() or (path / "dataset_dict.json").exists():
            loaded = datasets.load_from_disk(str(path))
        elif path.is_file() and (builder := _BUILDERS.get(path.suffix.lower())):
            loaded = _load_file(builder, path, split)
        else:
            loaded = datasets.load_dataset(str(name), config, split=split)
    except (OSError, ValueError, RuntimeError, datasets.exceptions.DatasetsError) as error:
        raise InputError(f"The data set {name} could not be loaded: {error.__cause__ or error}") from error
    if isinstance(loaded, datasets.DatasetDict):
        # No default among several: `eval` would score on the training photos.
        if split not in loaded and (split or len(loaded) > 1):
            raise InputError(f"The data set {name} has the splits {listed(loaded)}. Choose one with --dataset_split.")
        loaded = loaded[split or next(iter(loaded))]
    return loaded.with_format(None)


def _load_file(builder: str, path: Path, split: str | None) -> datasets.Dataset | datasets.DatasetDict:
    if builder not in ("csv", "json"):
        return datasets.load_dataset(builder, data_files=str(path), split=split)
    with tempfile.TemporaryDirectory() as folder:  # `datasets` assumes UTF-8
        copy = Path(folder, f"rows.{builder}")
        copy.write_text(read_text(path), encoding="utf-8")
        return datasets.load_dataset(builder, data_files=str(copy), split=split, cache_dir=folder, keep_in_memory=True)


def _with_our_columns(source: datasets.Dataset, columns: Mapping[str, str], where: str) -> datasets.Dataset:
    required = {"image": "image", **columns}
    if missing := [name for name in required.values() if name not in source.column_names]:
        raise InputError(f"{where} has no column {listed(missing)}. Its columns are {listed(source.column_names, 30)}.")
    if len(source) == 0:
        raise InputError(f"{where} has no rows.")
    optional = [*FEATURES, "image_id", "prompt"]
    names = {name: name for name in optional if name in source.column_names and name not in required.values()}
    names |= required
    if twice := repeated(names.values()):
        raise InputError(f"The column {listed(twice)} is given for two purposes.")
    source = source.select_columns(list(names.values()))
    source = source.rename_columns({theirs: ours for ours, theirs in names.items() if theirs != ours})
    if isinstance(source.features["image"], datasets.List | datasets.LargeList):
        raise InputError(f"{where} has a list in each row of '{names['image']}'. Expected one image.")
    return source.cast_column("image", datasets.Image(decode=False))


def _ids(source: datasets.Dataset, where: str) -> list[ImageId]:
    """The id column, else the rules for file names, else the row numbers."""
    if "image_id" in source.column_names:
        ids = [normalize_id(value) for value in source["image_id"]]
        require_unique(ids, where)
        return ids
    paths = [normalize_path((image or {}).get("path") or "") for image in source["image"]]
    for depth in range(1, 4):
        names = ["/".join(path.split("/")[-depth:]) for path in paths]
        if all(names) and not repeated(names):
            return ids_from_names(names)
    return list(range(len(source)))


def _own_labels(source: datasets.Dataset, ids: Sequence[ImageId], with_objects: bool) -> list[ImageLabels]:
    images = [ImageLabels(image_id) for image_id in ids]
    for column, attribute in (
        ("references", "references"),
        ("objects", "labels"),
        ("uncertain_objects", "uncertain_labels"),
        ("absent_objects", "absent_labels"),
    ):
        if column in source.column_names and (with_objects or column == "references"):
            for image, value in zip(images, source[column], strict=True):
                if value is None and column == "objects":
                    raise InputError(f"The objects of image {image.image_id} are missing. Use [] for none.")
                setattr(image, attribute, _texts(value, source.features[column], column))
    # Other data sets do not say whether their boxes hold corners or sizes, so only our own are taken.
    if with_objects and source.features.get("boxes") == FEATURES["boxes"]:
        for image, boxes in zip(images, source["boxes"], strict=True):
            image.boxes = [Box(box["name"], *box["bbox"]) for box in boxes]
    return images


def _texts(value: Any, feature: Any, column: str) -> list[str]:
    """The names in a cell: a text, a `ClassLabel`, or lists and records of those."""
    if value is None:
        return []
    if isinstance(value, str):
        return [value]
    if isinstance(feature, datasets.ClassLabel):
        return [feature.int2str(value)] if value >= 0 else []
    if isinstance(value, list):
        return [text for item in value for text in _texts(item, getattr(feature, "feature", None), column)]
    if isinstance(value, dict) and isinstance(feature, dict):
        for field in _CLASS_FIELDS if column != "references" else ("raw", "caption", "text"):
            if field in value:
                return _texts(value[field], feature[field], column)
    raise InputError(f"The data set's {column} should be text, or a ClassLabel that names it, not {value!r:.80}.")
