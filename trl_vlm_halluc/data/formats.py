"""The JSON annotation formats: COCO, LVIS, Karpathy's, Visual Genome's and the plain one."""

from collections.abc import Mapping
from typing import Any

from trl_vlm_halluc.data.files import parse_json
from trl_vlm_halluc.data.ids import ImageId, ids_from_names, normalize_id, normalize_path, require_unique
from trl_vlm_halluc.data.labels import Box, ImageLabels, naming_faults
from trl_vlm_halluc.errors import InputError, listed
from trl_vlm_halluc.storage import StrPath
from trl_vlm_halluc.storage.text import read_text

# The key under which `label` keeps boxes between the two thresholds, out of sight of stock COCO readers.
UNCERTAIN_KEY = "uncertain_annotations"


def read_json_annotations(path: StrPath) -> list[ImageLabels]:
    values = parse_json(read_text(path), path, drop=_drop_bulk)
    document = values[0] if len(values) == 1 else values
    if isinstance(document, dict) and "image_id" in document:  # JSON Lines with one line
        document = values
    with naming_faults(path):
        images = _read_any(document, path)
    require_unique((image.image_id for image in images), path)
    return images


def _drop_bulk(record: dict[str, Any]) -> None:
    """Masks are most of a COCO file. Dropped as they are parsed, they never pile up in memory."""
    if "category_id" in record:
        record.pop("segmentation", None)
    elif "raw" in record:
        record.pop("tokens", None)


def _read_any(document: Any, path: StrPath) -> list[ImageLabels]:
    if isinstance(document, dict):
        if isinstance(document.get("annotations"), list):
            return read_coco(document, path)
        images = document.get("images")
        if isinstance(images, list) and images and isinstance(images[0], dict):
            if "sentences" in images[0]:
                return _read_karpathy(images, path)
            raise InputError(f"{path} lists images but has no annotations.")
        return _read_plain(document, path)
    if isinstance(document, list) and document and isinstance(document[0], dict) and "objects" in document[0]:
        return [_read_visual_genome(record, path) for record in document]
    raise InputError(
        f"{path} is not an annotation file. Expected COCO instances or captions, Karpathy's JSON, "
        "LVIS, Visual Genome's objects.json, YOLO labels, Pascal VOC or CVAT XML, Open Images' CSV, "
        "or {image id: [object, ...]}."
    )


def read_coco(document: Mapping[str, Any], path: StrPath) -> list[ImageLabels]:
    """Instances, captions, or both in one file. LVIS adds to each image the categories that it was checked for."""
    annotations = document["annotations"]
    names = {normalize_id(category["id"]): _category_name(category) for category in document.get("categories") or []}
    if unnamed := [key for key, name in names.items() if not isinstance(name, str) or not name.strip()]:
        raise InputError(f"{path} has categories with no name: {listed(unnamed)}.")
    # Some caption files list the categories too, but that does not make their images empty.
    has_instances = any("caption" not in record for record in annotations) if annotations else bool(names)
    detector_classes = tuple(names.values()) if UNCERTAIN_KEY in document else None
    is_partial = any("neg_category_ids" in record for record in document.get("images") or ())

    def named(record: Mapping[str, Any], key: str) -> list[str]:
        ids = [normalize_id(value) for value in record.get(key) or ()]
        if unknown := [value for value in ids if value not in names]:
            raise InputError(f"{path} has {key} that are not among its categories: {listed(unknown)}.")
        return [names[value] for value in ids]

    def blank(record: Mapping[str, Any]) -> ImageLabels:
        file_name = record.get("file_name") or record.get("coco_url", "").rpartition("/")[2]
        image = ImageLabels(normalize_id(record["id"]), normalize_path(file_name) or None)
        if has_instances:
            image.labels, image.boxes = [], []
            if record.get("width") and record.get("height"):
                image.size = float(record["width"]), float(record["height"])
            if is_partial:
                image.labels = named(record, "not_exhaustive_category_ids")  # there, but not all of them boxed
                image.absent_labels = named(record, "neg_category_ids")
        if detector_classes:
            image.uncertain_labels, image.detector_classes = [], detector_classes
        return image

    records = document.get("images") or [{"id": key} for key in dict.fromkeys(a["image_id"] for a in annotations)]
    images = [blank(record) for record in records]
    by_id: dict[ImageId, Any] = {image.image_id: image for image in images}
    uncertain = document.get(UNCERTAIN_KEY, [])
    for key, known, section in ("image_id", by_id, "images"), ("category_id", names, "categories"):
        used = dict.fromkeys(record[key] for group in (annotations, uncertain) for record in group if key in record)
        if unknown := [value for value in used if normalize_id(value) not in known]:
            raise InputError(f"{path} has annotations whose {key} is not among its {section}: {listed(unknown)}.")

    for record in annotations:
        image = by_id[normalize_id(record["image_id"])]
        if "caption" in record:
            image.references.append(_caption(record["caption"], image.image_id, path))
            continue
        label = names[normalize_id(record["category_id"])]
        image.labels.append(label)
        if record.get("bbox"):
            image.boxes.append(Box.checked(label, record["bbox"]))
    for record in uncertain:
        by_id[normalize_id(record["image_id"])].uncertain_labels.append(names[normalize_id(record["category_id"])])
    return images


def _category_name(category: Mapping[str, Any]) -> Any:
    """LVIS 0.5 calls its class for all people "baby"."""
    return "person" if category.get("synset") == "person.n.01" else category["name"]


def _read_karpathy(records: list[dict[str, Any]], path: StrPath) -> list[ImageLabels]:
    return [
        ImageLabels(
            normalize_id(record["cocoid"] if "cocoid" in record else record["imgid"]),  # Flickr's have no cocoid
            normalize_path(record["filename"]),
            references=[_caption(sentence["raw"], record["filename"], path) for sentence in record["sentences"]],
        )
        for record in records
    ]


def _read_visual_genome(record: Mapping[str, Any], path: StrPath) -> ImageLabels:
    image_id = normalize_id(record["image_id"] if "image_id" in record else record["id"])  # "id" in version 1.0
    objects = record["objects"]
    if not objects or not isinstance(objects[0], dict):
        return ImageLabels(image_id, labels=_names(objects, image_id, path), boxes=None if objects else [])
    named = [(name, item) for item in objects for name in _names(item.get("names", item.get("name")), image_id, path)]
    boxes = [Box.checked(name, (item[key] for key in "xywh")) for name, item in named if "x" in item]
    return ImageLabels(image_id, labels=[name for name, _ in named], boxes=boxes)


def _read_plain(document: Mapping[str, Any], path: StrPath) -> list[ImageLabels]:
    keys = [normalize_id(key) for key in document]
    ids = ids_from_names([str(key) for key in keys])
    return [
        ImageLabels(key, labels=_names(labels, key, path))
        if isinstance(key, int)
        else ImageLabels(image_id, key, labels=_names(labels, key, path))
        for key, image_id, labels in zip(keys, ids, document.values(), strict=True)
    ]


def _caption(value: Any, image_id: ImageId, path: StrPath) -> str:
    if not isinstance(value, str):
        raise InputError(f"{path}: a caption of image {image_id} is {value!r:.80}, not a text.")
    return value.strip()


def _names(value: Any, image_id: ImageId, path: StrPath) -> list[str]:
    names = [value] if isinstance(value, str) else value
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise InputError(f"{path}: the objects of image {image_id} should be a list of names, not {value!r:.80}.")
    return names
