"""Vocabulary files: JSON, YAML, CVAT's XML, a spreadsheet, or a list as someone typed it."""

import csv
import io
import json
import logging
import re
import unicodedata
from pathlib import Path
from typing import Any

lazy import yaml

from trl_vlm_halluc.errors import InputError, listed
from trl_vlm_halluc.storage.text import read_text
from trl_vlm_halluc.storage.xml_files import parse_xml

logger = logging.getLogger(__name__)

MAX_BYTES = 20 * 10**6
_HEADER_WITHIN = 5  # lines that are not blank
_SEPARATOR = re.compile(r"[,;:|\t\n]")
# Bullets and numbers, which are taken off only if every line has one: "4 wheeler" may be a class.
_LIST_MARK = re.compile(r"\s*(?:[-*•]\s|\d+[.):,;]?\s|\d+[.):,;])")
_TITLE = re.compile(
    r"\b(?:classes|categories|objects|synonyms|vocabulary|list of|(?:class|object|label) list)\b", re.IGNORECASE
)
# Column names without their spaces and underscores. Those for the class come best first.
_CLASS_COLUMNS = [
    re.compile(names)
    for names in (
        "(class|object|label|category|display)names?",
        "names?",
        "class(es)?",
        "objects?|labels?",
        "categor(y|ies)",
    )
]
_SYNONYM_COLUMN = re.compile(r"(syn|alias|alt|aka|also|other|term|word|variant|plural).*|")
_OTHER_COLUMN = re.compile(r"(class|category|label)?(id|index|no|number)|notes?|comments?|description|supercategory")


def read_vocabulary(path: Path) -> Any:
    """The content of a JSON or YAML file, the labels that a CVAT file declares, or else `{class: [synonym, ...]}`."""
    if path.suffix.lower() == ".xml":
        labels = parse_xml(path).iterfind("meta//labels/label")
        return [label.findtext("name") for label in labels if not label.findtext("parent")]  # not a skeleton's points
    text = unicodedata.normalize("NFC", read_text(path, MAX_BYTES)).replace("\xa0", " ")
    try:
        if path.suffix.lower() == ".json":
            return json.loads(text)
        if path.suffix.lower() in (".yaml", ".yml"):
            return yaml.load(text, yaml.BaseLoader)  # every scalar stays a string, "no" and "on" included
        lines = [line for line in io.StringIO(text) if line.strip() and not line.lstrip().startswith(("#", "sep="))]
        rows = _table(lines, path)
        classes: dict[str, list[str]] = {}
        for name, *synonyms in filter(None, _typed_list(lines) if rows is None else rows):
            classes.setdefault(name, []).extend(synonyms)
        return classes
    except (ValueError, RecursionError, csv.Error, yaml.YAMLError) as error:
        raise InputError(f"Cannot read the vocabulary {path}: {error}") from error


def _table(lines: list[str], path: Path) -> list[list[str]] | None:
    """The terms in each row under a header, the class first. None if there is no header."""
    for number, line in enumerate(lines[:_HEADER_WITHIN]):
        delimiter = max(",;\t:", key=line.count)
        header = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        names = [re.sub(r"[\W_]", "", cell).lower() for cell in header]
        column = next(
            (i for pattern in _CLASS_COLUMNS for i, name in enumerate(names) if pattern.fullmatch(name)), None
        )
        if column is None or not _is_header(names, column, number == 0 and path.suffix.lower() in (".csv", ".tsv")):
            continue
        if number:
            logger.info(
                f"In {path}, what stands above the header is no class: {listed(map(str.strip, lines[:number]))}."
            )
        if not any(names[:column] + names[column + 1 :]) and path.suffix.lower() not in (".csv", ".tsv"):
            return _typed_list(lines[number + 1 :])
        ignored = [i for i, name in enumerate(names) if i != column and not _SYNONYM_COLUMN.fullmatch(name)]
        if unknown := [header[i].strip() for i in ignored if not _OTHER_COLUMN.fullmatch(names[i])]:
            logger.warning(f"In {path}, these columns are not read as synonyms: {listed(unknown)}.")
        ignored += [i for i in range(column) if not names[i]]  # the row numbers that pandas writes
        rows = []
        for cells in csv.reader(lines[number + 1 :], delimiter=delimiter, skipinitialspace=True, strict=True):
            name = _terms(cells[column : column + 1])
            synonyms = _terms([cell for i, cell in enumerate(cells) if i != column and i not in ignored])
            if synonyms and not name:
                raise ValueError(f"the synonyms {listed(synonyms)} have no class beside them")
            if cells != header:
                rows.append(name + synonyms)
        return rows
    return None


def _is_header(names: list[str], column: int, tops_spreadsheet: bool) -> bool:
    """A bottle has a "label" and a school a "class", so one such word is not always enough."""
    others = [name for index, name in enumerate(names) if name and index != column]
    if any(_SYNONYM_COLUMN.fullmatch(name) or _OTHER_COLUMN.fullmatch(name) for name in others):
        return True
    if names[column].startswith("label") and not names[column].startswith("labelname"):
        return tops_spreadsheet and not others
    return not others or not any(names[:column])


def _typed_list(lines: list[str]) -> list[list[str]]:
    """The terms on each line, the class first."""
    if lines and _TITLE.search(lines[0]):
        if len(_terms([lines[0]])) > 1:
            raise ValueError(f"its first line, {lines[0].strip()!r:.80}, looks like a title. Start a title with #")
        lines = lines[1:]
    lines = [line for line in lines if line.strip().strip("-=_,;")]  # rules, and a spreadsheet's empty rows
    if all(map(_LIST_MARK.match, lines)):
        lines = [_LIST_MARK.sub("", line, count=1) for line in lines]
    rows = [_terms([line]) for line in lines]
    if len(rows) == 1 and len(rows[0]) > 2 and ":" not in lines[0]:
        raise ValueError("all its terms are on one line. Give each class a line, or write 'class: synonym, synonym'")
    return rows


def _terms(cells: list[str]) -> list[str]:
    return [term for cell in cells for part in _SEPARATOR.split(cell) if (term := part.strip(' "“”'))]
