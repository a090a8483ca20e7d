"""Vocabularies from files and plain Python values."""

import os
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from trl_vlm_halluc.errors import InputError
from trl_vlm_halluc.storage import StrPath

from . import coco
from .files import read_vocabulary
from .tokens import phrase
from .vocabulary import Vocabulary

VocabularySource = Vocabulary | StrPath | Mapping[str, Sequence[str]] | Sequence[str] | None
_CLASS_KEYS = ("names", "classes", "categories")


def load_vocabulary(source: VocabularySource = None) -> Vocabulary:
    """COCO's 80 classes (`None`), or the user's: a list of names, `{name: [synonym, ...]}`, or a file of either.

    A class that has one of COCO's names and no synonyms of its own gets the built-in ones.
    """
    if isinstance(source, Vocabulary):
        return source
    if source is None or source == "coco":
        return _coco()
    if isinstance(source, str | os.PathLike):
        return _build(read_vocabulary(Path(source)), Path(source).name)
    return _build(source, "custom")


@cache
def _coco() -> Vocabulary:
    return Vocabulary(coco.CLASSES, "coco", coco.OTHER_THINGS, coco.BY_TOPIC)


def _build(entries: Any, name: str) -> Vocabulary:
    classes = _classes(entries, name)
    own_terms = {phrase(term) for key, synonyms in classes.items() for term in (key, *synonyms)}
    borrowing = {key.lower(): key for key, synonyms in classes.items() if not synonyms and key.lower() in coco.CLASSES}
    for coco_name, key in borrowing.items():
        classes[key] = [term for term in coco.CLASSES[coco_name] if phrase(term) not in own_terms]
    # A borrowed synonym comes with what keeps it right: a "german shepherd" is no person.
    borrowed = {phrase(term) for key in borrowing.values() for term in (key, *classes[key])}
    coco_terms = [term for key, terms in coco.CLASSES.items() if key not in borrowing for term in (key, *terms)]
    other_things = [
        term
        for term in (*coco.OTHER_THINGS, *coco_terms)
        if len(words := phrase(term)) > 1
        and any((word,) in borrowed for word in words)
        and not any((word,) in own_terms - borrowed for word in words)
    ]
    by_topic = {
        term: [(cues, borrowing.get(to or "")) for cues, to in topics]
        for term, topics in coco.BY_TOPIC.items()
        if phrase(term) not in own_terms and (phrase(term) in borrowed or any(to in borrowing for _, to in topics))
    }
    return Vocabulary(classes, name, other_things, by_topic)


def _classes(entries: Any, name: str) -> dict[str, list[str]]:
    annotations = entries.get("annotations") if isinstance(entries, Mapping) else None
    if isinstance(entries, Mapping) and (section := next((key for key in _CLASS_KEYS if key in entries), None)):
        entries = entries[section]  # as in a YOLO data set's YAML, where they may be numbered
        if isinstance(entries, Mapping) and all(str(key).isdigit() for key in entries):
            entries = list(entries.values())
    if isinstance(entries, Mapping):
        pairs = list(entries.items())
    else:
        pairs = list(map(_pair, _without_parent(entries, annotations))) if isinstance(entries, list | tuple) else []
    if not pairs:
        raise InputError(f"The vocabulary {name} has no classes. Give a list of names, or {{name: [synonym, ...]}}.")
    classes: dict[str, list[str]] = {}
    for key, value in pairs:
        synonyms = value.split(",") if value and isinstance(value, str) else value or []
        if not isinstance(synonyms, list | tuple | set) or not all(isinstance(t, str) for t in (key, *synonyms)):
            raise InputError(f"In the vocabulary {name}, {key!r} must be a class name with a list of synonyms.")
        if key.strip().isdigit():
            raise InputError(f"In the vocabulary {name}, {key!r} is a number. Give each class by its name.")
        classes.setdefault(key.strip(), []).extend(filter(None, map(str.strip, synonyms)))
    return classes


def _without_parent(entries: Sequence[Any], annotations: Any) -> list[Any]:
    """Roboflow adds a category for the whole project, which is the others' supercategory and labels nothing."""
    records = [entry for entry in entries if isinstance(entry, Mapping)]
    groups = {str(record.get("supercategory")).strip() for record in records} - {"none"}
    boxes = annotations if isinstance(annotations, list) else []
    parents = [
        record
        for record in records
        if record.get("supercategory") == "none"
        and str(record.get("name")).strip() in groups
        and not any(isinstance(box, Mapping) and box.get("category_id") == record.get("id") for box in boxes)
    ]
    return [entry for entry in entries if entry not in parents]


def _pair(entry: Any) -> tuple[Any, Any]:
    """An item of a list: a name, a record such as COCO's categories have, or YAML's `- name: [synonym]`."""
    if isinstance(entry, Mapping) and "name" in entry:
        return entry["name"], entry.get("synonyms")
    if isinstance(entry, Mapping) and len(entry) == 1:
        return next(iter(entry.items()))
    return entry, []
