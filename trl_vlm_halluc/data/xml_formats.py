"""The XML annotation formats: Pascal VOC, with a file for each image, and CVAT for images."""

import math
import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path
lazy from xml.etree import ElementTree

from trl_vlm_halluc.data.folders import find_files
from trl_vlm_halluc.data.ids import (
    IMAGE_SUFFIXES,
    ids_from_names,
    normalize_path,
    repeated,
    require_unique,
    without_suffix,
)
from trl_vlm_halluc.data.labels import Box, ImageLabels, naming_faults
from trl_vlm_halluc.errors import InputError
from trl_vlm_halluc.storage.xml_files import parse_xml


def read_xml(paths: Sequence[Path]) -> list[ImageLabels]:
    """Read XML files, and folders of them."""
    files = [file for path in paths for file in (find_files(path, {".xml"}).values() if path.is_dir() else [path])]
    top = os.path.commonpath([os.path.abspath(file.parent) for file in files])
    photos_in = cache(_photo_stems)
    found: list[tuple[ImageLabels, str]] = []  # each with a second name, for when several images have its first
    for file in files:
        root = parse_xml(file)
        with naming_faults(file):
            if root.tag == "annotation":
                image = _voc_image(root, file)
                # Renaming a photo and its XML file leaves the old name inside.
                if without_suffix(str(image.image_id)) != file.stem and file.stem in photos_in(file.parent):
                    image.image_id = normalize_path(file.stem)
                found.append((image, normalize_path(os.path.relpath(file.with_suffix(""), top))))
            elif root.tag != "annotations":
                raise InputError(f"{file} is neither Pascal VOC nor CVAT XML: its root is <{root.tag}>.")
            elif root.find("track") is not None:
                raise InputError(f"{file} holds a video's tracks. Export it as 'CVAT for images'.")
            else:
                for node in root.iterfind("image"):
                    image = _cvat_image(node)
                    found.append((image, f"{node.get('subset', '')}/{image.image_id}".removeprefix("/")))

    shared = set(repeated(image.image_id for image, _ in found))
    names = [second if image.image_id in shared else str(image.image_id) for image, second in found]
    require_unique(names, paths[0], "images")
    for (image, _), image_id, name in zip(found, ids_from_names(names), names, strict=True):
        image.image_id, image.file_name = image_id, name
    return [image for image, _ in found]


def _photo_stems(folder: Path) -> set[str]:
    """The photos beside VOC files, or in the folder that the layout has for them."""
    places = [folder, *(folder.absolute().parent / name for name in ("JPEGImages", "images"))]
    return {path.stem for place in places for path in place.glob("*") if path.suffix.lower() in IMAGE_SUFFIXES}


def _voc_image(root: ElementTree.Element, file: Path) -> ImageLabels:
    labels, boxes = [], []
    for node in root.iterfind("object"):  # not a person's parts, which lie inside the object
        labels.append(label := _label(node.findtext("name")))
        if (box := node.find("bndbox")) is not None:
            left, top, right, bottom = Box.checked(label, map(box.findtext, ("xmin", "ymin", "xmax", "ymax")))[1:]
            # VOC counts pixels from 1, and includes both ends.
            boxes.append(Box.around(label, (max(left - 1, 0), right), (max(top - 1, 0), bottom)))
    name = normalize_path(root.findtext("filename", "").strip() or file.stem).rpartition("/")[2]
    size = _size(root.findtext("size/width"), root.findtext("size/height"))
    return ImageLabels(name, labels=labels, boxes=boxes, size=size)


def _cvat_image(node: ElementTree.Element) -> ImageLabels:
    shapes = [(_label(shape.get("label")), shape) for shape in node if shape.get("outside") != "1"]
    return ImageLabels(
        normalize_path(node.attrib["name"]),
        labels=[label for label, _ in shapes],
        boxes=[box for label, shape in shapes if (box := _cvat_box(label, shape))],
        size=_size(node.get("width"), node.get("height")),
    )


def _cvat_box(label: str, shape: ElementTree.Element) -> Box | None:
    """The upright box around a shape. Tags, lines, points, skeletons and cuboids give only their label."""

    def numbers(*keys: str) -> list[float]:
        return [float(shape.attrib[key]) for key in keys]

    angle = math.radians(float(shape.get("rotation", 0)))
    cos, sin = abs(math.cos(angle)), abs(math.sin(angle))
    match shape.tag:
        case "mask":
            return Box.checked(label, numbers("left", "top", "width", "height"))
        case "polygon":
            xs, ys = zip(*(map(float, point.split(",")) for point in shape.attrib["points"].split(";")), strict=True)
            return Box.around(label, xs, ys)
        case "box":
            left, top, right, bottom = numbers("xtl", "ytl", "xbr", "ybr")
            x, y, rx, ry = (left + right) / 2, (top + bottom) / 2, (right - left) / 2, (bottom - top) / 2
            dx, dy = rx * cos + ry * sin, rx * sin + ry * cos
        case "ellipse":
            x, y, rx, ry = numbers("cx", "cy", "rx", "ry")
            dx, dy = math.hypot(rx * cos, ry * sin), math.hypot(rx * sin, ry * cos)
        case _:
            return None
    return Box.around(label, (x - dx, x + dx), (y - dy, y + dy))


def _label(text: str | None) -> str:
    if not text or not text.strip():
        raise ValueError("an object has no name")
    return text.strip()


def _size(width: str | None, height: str | None) -> tuple[float, float] | None:
    """Some tools write 0 for a size that they could not read."""
    size = float(width or 0), float(height or 0)
    return size if all(0 < side < math.inf for side in size) else None
