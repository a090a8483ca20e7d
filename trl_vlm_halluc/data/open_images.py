"""Open Images' CSV files: boxes, image-level labels, and the class descriptions that name their labels."""

import csv
import logging
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from trl_vlm_halluc.data.ids import ids_from_names, normalize_path
from trl_vlm_halluc.data.labels import Box, ImageLabels
from trl_vlm_halluc.errors import InputError
from trl_vlm_halluc.storage.text import read_text

logger = logging.getLogger(__name__)

_CODE = re.compile(r"/[a-z]/\w+")  # as in /m/0bt9lr
_CORNERS = ("xmin", "xmax", "ymin", "ymax")
# Its "Mouse" is the animal, and COCO's is its "Computer mouse".
_RENAMED = {"/m/04rmv": "mouse_(animal)"}


def read_open_images(paths: Sequence[Path]) -> list[ImageLabels]:
    tables = [path for path in paths if not _describes_classes(path)]
    if not tables:
        raise InputError(f"{paths[0]} only names classes. Add Open Images' boxes or image-level labels.")
    descriptions = [path for path in paths if path not in tables] or _nearby_descriptions(tables[0])
    names = dict(pair for path in descriptions for pair in _names(path))
    images: dict[str, ImageLabels] = {}
    has_image_labels = [_add_table(path, names, images) for path in tables]
    if not any(has_image_labels):
        logger.warning(
            f"{tables[0]} is read as complete, but Open Images boxes only the classes that it checked in each photo, "
            "so true objects may count as invented. Add its human image-level labels to the annotations."
        )
    file_names = list(map(normalize_path, images))
    for image, image_id, name in zip(images.values(), ids_from_names(file_names), file_names, strict=True):
        image.image_id, image.file_name = image_id, name
        if any(has_image_labels):
            image.absent_labels = image.absent_labels or []
    return list(images.values())


def _rows(path: Path) -> Iterator[tuple[int, list[str]]]:
    """Rows with their line numbers, one at a time: the training boxes have 14 million."""
    text = read_text(path)
    delimiter = max(",;\t", key=text[:10_000].count)
    reader = csv.reader(text.splitlines(), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        yield from ((reader.line_num, [cell.strip() for cell in row]) for row in reader if any(row))
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}.") from None


def _describes_classes(path: Path) -> bool:
    """Told from the first bytes, so that a large table is read only once. UTF-16 has zeros between them."""
    with path.open("rb") as file:
        start = file.read(4096).replace(b"\0", b"").lower()
    return not re.search(rb"image[ _]?id", start) and bool(re.search(rb"/[a-z]/\w|displayname", start))


def _names(path: Path) -> Iterator[tuple[str, str]]:
    """Each code with its name. Before version 7 there is no header, so the code is told by its form."""
    for _, cells in _rows(path):
        code, name, *_ = *sorted(cells, key=lambda cell: not _CODE.fullmatch(cell)), ""
        if name:
            yield code, _RENAMED.get(code, name)


def _nearby_descriptions(table: Path) -> list[Path]:
    folder = table.absolute().parent
    patterns = ("*class-descriptions*.csv", "metadata/classes.csv")  # the second is where FiftyOne keeps them
    found = (path for place in (folder, folder.parent) for pattern in patterns for path in place.glob(pattern))
    return sorted(path for path in found if not path.name.startswith("."))


def _add_table(path: Path, names: dict[str, str], images: dict[str, ImageLabels]) -> bool:
    """Add a file's rows to `images`. True if they are image-level labels, and not boxes."""
    rows = _rows(path)
    headers = ([re.sub(r"[ _]", "", cell).lower() for cell in row] for _, row in rows)
    header = next((cells for cells in headers if {"imageid", "labelname"} <= set(cells)), [])
    has_boxes = set(_CORNERS) <= set(header)
    if not has_boxes and "confidence" not in header:
        raise InputError(
            f"{path} is not an Open Images file. Expected the columns ImageID and LabelName, with Confidence or with "
            "XMin, XMax, YMin and YMax."
        )
    for number, cells in rows:
        row = dict(zip(header, cells, strict=False))
        try:
            if len(cells) != len(header):
                raise ValueError(f"{len(cells)} cells under {len(header)} columns")
            key, label = row["imageid"], names.get(row["labelname"], row["labelname"])
            if not key or not label:
                raise ValueError("no ImageID or no LabelName")
            # Image-level labels go beyond the 600 classes that most users have the names of.
            if (has_boxes or not names) and _CODE.fullmatch(label):
                raise ValueError(f"no name for {label}. Add Open Images' class descriptions to the annotations")
            image = images.get(key) or images.setdefault(key, ImageLabels(key, labels=[], size=(1, 1)))
            _add_row(image, label, row, has_boxes)
        except ValueError as error:
            raise InputError(f"{path}, line {number}: {error}.") from None
    return not has_boxes


def _add_row(image: ImageLabels, label: str, row: dict[str, str], has_box: bool) -> None:
    confidence = float(row.get("confidence", 1))
    if confidence == 1:
        image.labels.append(label)  # type: ignore[union-attr]
        if has_box:
            left, right, top, bottom = (float(row[key]) for key in _CORNERS)
            if max(right, bottom) >= 2:
                raise ValueError("a box is in pixels. Expected shares of the photo's width and height")
            image.boxes = image.boxes or []
            image.boxes.append(Box.around(label, (left, right), (top, bottom)))
    elif confidence == 0 and not has_box:
        image.absent_labels = [*(image.absent_labels or ()), label]
    elif 0 <= confidence < 1:  # a model's guess
        image.uncertain_labels = [*(image.uncertain_labels or ()), label]
    else:
        raise ValueError(f"the confidence {confidence:g} is not between 0 and 1")
