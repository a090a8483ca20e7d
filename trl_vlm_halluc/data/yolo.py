"""YOLO labels: one text file per image, with the class names in a file beside them."""

import re
from collections.abc import Sequence
from pathlib import Path

lazy import yaml

from trl_vlm_halluc.data.folders import find_files
from trl_vlm_halluc.data.ids import IMAGE_SUFFIXES, ids_from_names, normalize_path, without_suffix
from trl_vlm_halluc.data.labels import Box, ImageLabels
from trl_vlm_halluc.errors import InputError
from trl_vlm_halluc.storage.text import read_text

_YAML = {".yaml", ".yml"}
_NAME_FILES = ("*.yaml", "*.yml", "classes.txt", "*.names")
# Lists of class names or of images, and notes. They are labels only where a photo has the same name.
_NOT_LABELS = re.compile(r"classes|(train|val|valid|test)(20\d\d)?|README.*|LICENSE.*")
_LABEL_ROW = re.compile(rb"\d( +[-\d.e]+){4}")


def is_yolo(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() in {*_YAML, ".txt", ".names"}


def holds_yolo_labels(folder: Path) -> bool:
    """Text files alone do not show it: Pascal VOC lists its splits in them."""
    return any(_LABEL_ROW.search(path.read_bytes()) for path in find_files(folder, {".txt"}).values())


def read_yolo(paths: Sequence[Path]) -> list[ImageLabels]:
    """Read folders of labels or single label files. A data.yaml on its own stands for the folder that it is in."""
    name_files = [
        path for path in paths if not path.is_dir() and (path.suffix.lower() != ".txt" or path.stem == "classes")
    ]
    sources = [path for path in paths if path not in name_files] or [name_files[0].parent]

    label_files: dict[str, Path | None] = {}
    for source in sources:
        for name, file in (
            _folder_labels(source) if source.is_dir() else {normalize_path(source.stem): source}
        ).items():
            if name in label_files:
                raise InputError(f"Two YOLO label files are for an image called {name}. Give their common folder.")
            label_files[name] = file
    if not any(label_files.values()):
        raise InputError(f"{sources[0]} holds no YOLO label files (*.txt). For another format, name each file.")

    names = _class_names(name_files, sources[0])
    images = []
    for image_id, (name, file) in zip(ids_from_names(list(label_files)), label_files.items(), strict=True):
        boxes = _read_boxes(file, names) if file else []
        images.append(ImageLabels(image_id, name, [box.label for box in boxes], boxes=boxes, size=(1, 1)))
    return images


def _folder_labels(folder: Path) -> dict[str, Path | None]:
    """The label file of each image. In YOLO's layout, an image that has none shows nothing."""
    photos = [_layout_free(name) for name in find_files(_photo_folder(folder), IMAGE_SUFFIXES)]
    pictured = {without_suffix(photo) for photo in photos}
    texts = {_layout_free(name.rpartition(".")[0]): path for name, path in find_files(folder, {".txt"}).items()}
    labels = {name: path for name, path in texts.items() if name in pictured or not _NOT_LABELS.fullmatch(path.stem)}
    # A split with no label file at all is unlabelled, not empty.
    labelled_folders = {name.rpartition("/")[0] for name in labels}
    return {
        **{name: labels.get(without_suffix(name)) for name in photos if name.rpartition("/")[0] in labelled_folders},
        **{name: path for name, path in labels.items() if name not in pictured},
    }


def _photo_folder(labels: Path) -> Path:
    """As in ultralytics, only the last `labels` of a path stands for `images`. Else the photos are with the labels."""
    before, found, after = f"{labels.absolute().as_posix()}/".rpartition("/labels/")
    twin = Path(f"{before}/images/{after}")
    return twin if found and twin.is_dir() else labels


def _layout_free(name: str) -> str:
    """One name for images/train/a and labels/train/a."""
    return "/".join(part for part in name.split("/") if part not in {"images", "labels"})


def _class_names(given: Sequence[Path], near: Path) -> dict[int, str]:
    folder = near.absolute() if near.is_dir() else near.absolute().parent
    nearby = (
        path
        for parent in (folder, *folder.parents[:2])
        for pattern in _NAME_FILES
        for path in sorted(parent.glob(pattern))
        if not path.name.startswith(".")
    )
    for path in given or nearby:
        names = _yaml_names(path) if path.suffix.lower() in _YAML else read_text(path).strip().splitlines()
        if names:
            pairs = names.items() if isinstance(names, dict) else enumerate(names)
            return {int(index): str(name).strip() for index, name in pairs}
    raise InputError(
        f"Found no class names for the YOLO labels in {near}. Put a data.yaml with `names`, or a classes.txt with "
        "one name a line, beside them, or add it to the annotation files."
    )


def _yaml_names(path: Path) -> list[str] | dict[str, str] | None:
    try:
        document = yaml.load(read_text(path), yaml.BaseLoader)  # all as text: a class may be called "no" or "010"
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {error}") from error
    names = document.get("names") if isinstance(document, dict) else None
    return names if isinstance(names, list) or (isinstance(names, dict) and all(map(str.isdigit, names))) else None


def _read_boxes(path: Path, names: dict[int, str]) -> list[Box]:
    boxes = []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if not line.strip():
            continue
        try:
            index, *values = map(float, line.split())
            # A polygon may stray past the photo's edge. A 2 is the flag of a visible key point.
            if len(values) >= 6 and len(values) % 2 == 0 and max(values) < 2:
                inside = [min(max(value, 0), 1) for value in values]
                box = Box.around("", inside[::2], inside[1::2])
            else:  # a box, which a score or key points may follow
                x, y, width, height = values[:4]
                box = Box.checked("", (x - width / 2, y - height / 2, width, height))
        except ValueError:
            raise InputError(f"{path}, line {number}: expected `class x y width height`, not {line!r:.80}.") from None
        if not names.get(index):  # type: ignore[call-overload]
            raise InputError(f"{path}, line {number}: class {index:g} is not among the class names.")
        boxes.append(box._replace(label=names[int(index)]))
    return boxes
