"""Files of captions, answers and questions."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from trl_vlm_halluc.data.files import parse_json, parse_table, read_text
from trl_vlm_halluc.data.ids import ImageId, normalize_id, require_unique
from trl_vlm_halluc.errors import InputError
from trl_vlm_halluc.storage import StrPath

MAX_CHARACTERS = 100_000

# What other tools call each field, best first. Case, spaces and underscores do not count.
_IMAGE = ("image_id", "image", "file_name", "image_path", "image_name", "image_file", "img_id", "img", "file", "path")
# Beside one of these, "caption" and "answer" are the ground truth.
_OUTPUT = ("response", "output", "prediction", "pred", "generated_text", "completion")
_CAPTION = ("generated_caption", "predicted_caption", *_OUTPUT, "caption", "text", "answer", "description")
_QUESTION_ID = ("question_id", "qid", "id")
_QUESTION = ("question", "text", "prompt", "query")
_LABEL = ("label", "answer", "gt_answer", "ground_truth")
_ANSWER = ("model_answer", *_OUTPUT, "text", "answer")


class Question(NamedTuple):
    image: ImageId | None  # as the file names it
    text: str
    label: str  # "yes" or "no"


def read_captions(path: StrPath) -> dict[ImageId, str]:
    """Each image's caption, in the file's order. `Annotations.match` tells which image a file name means."""
    rows = _read(path, {"image id": (*_IMAGE, "id"), "caption": _CAPTION})
    return _by_id(rows, path, "image ids", lambda row: _text(row[1], "caption"))


def read_answers(path: StrPath) -> dict[ImageId, str]:
    """The answer to each question id."""
    rows = _read(path, {"question id": _QUESTION_ID, "answer": _ANSWER}, optional=[["answer"]])
    # "text" is the answer in LLaVA's files, and the question in POPE's own, to which people add "answer".
    column = 2 if all("?" in str(row[1]) for row in rows) else 1
    if column == 2 and rows[0][2] is None:
        raise InputError(f"{path} holds questions, not answers. Put each answer in a field called 'answer'.")
    return _by_id(rows, path, "question ids", lambda row: _text(row[column], "answer"))


def read_questions(path: StrPath) -> dict[ImageId, Question]:
    """The POPE question with each question id."""
    rows = _read(path, {"question id": _QUESTION_ID, "label": _LABEL}, optional=(_IMAGE, _QUESTION))
    return _by_id(rows, path, "question ids", _question)


def _question(row: Sequence[Any]) -> Question:
    _, label, image, text = row
    if (answer := str(label).strip().lower()) not in {"yes", "no"}:
        raise InputError(f"the label is {label!r}, not yes or no")
    return Question(None if image in (None, "") else normalize_id(image), _text(text or "", "question"), answer)


def _text(value: Any, what: str) -> str:
    if isinstance(value, list) and len(value) == 1:  # as `batch_decode` returns it
        value = value[0]
    if not isinstance(value, str):
        raise InputError(f"the {what} is {value!r:.80}, not a text")
    if len(value) > MAX_CHARACTERS:
        raise InputError(f"the {what} is longer than the limit of {MAX_CHARACTERS:,} characters")
    return value


def _by_id(rows: list[list[Any]], path: StrPath, ids: str, value: Callable[[list[Any]], Any]) -> dict[ImageId, Any]:
    pairs = []
    for number, row in enumerate(rows, 1):
        try:
            pairs.append((normalize_id(row[0]), value(row)))
        except InputError as error:
            raise InputError(f"{path}, record {number} (id {row[0]!r:.80}): {error}.") from None
    require_unique((key for key, _ in pairs), path, ids)
    return dict(pairs)


def _read(
    path: StrPath, required: Mapping[str, Sequence[str]], optional: Sequence[Sequence[str]] = ()
) -> list[list[Any]]:
    """The required and then the optional fields of each record."""
    fields = tuple(tuple(names) for names in (*required.values(), *optional))

    def is_header(names: Sequence[str]) -> bool:
        return None not in _columns(tuple(names), fields)[: len(required)]

    text = read_text(path)
    if text.lstrip().startswith(("{", "[")) or not text.strip():
        records = _json_records(parse_json(text, path), is_header, [names[0] for names in fields])
    else:
        records = parse_table(text, path, is_header)
        if not records and str(path).lower().endswith((".json", ".jsonl")):
            parse_json(text, path)  # to say where it stops being JSON
    expected = " and ".join(f"the {field} ({', '.join(names)})" for field, names in required.items())
    if not records:
        raise InputError(f"{path} has no records. Expected JSON, or CSV with a header, that gives {expected}.")

    rows = []
    for number, record in enumerate(records, 1):
        if not isinstance(record, dict) or not is_header(list(record)):
            raise InputError(f"{path}, record {number}: expected {expected}, but found {record!r:.160}.")
        rows.append([record.get(column) for column in _columns(tuple(record), fields)])
    return rows


def _json_records(values: list[Any], is_header: Callable[[list[str]], bool], names: list[str]) -> list[Any]:
    """Records on their own, in lists, in a list inside one object, or as one `{id: text}` or `{id: record}`."""
    if len(values) == 1 and isinstance(whole := values[0], dict) and not is_header(list(whole)):
        lists = [
            value
            for value in whole.values()
            if isinstance(value, list) and value and isinstance(value[0], dict) and is_header(list(value[0]))
        ]
        if len(lists) == 1:
            return lists[0]
        if not any(_columns(tuple(whole), ((name,),))[0] for name in names):
            return [
                {names[0]: key, **value} if isinstance(value, dict) else {names[0]: key, names[1]: value}
                for key, value in whole.items()
            ]
    return [record for value in values for record in (value if isinstance(value, list) else [value])]


@lru_cache(maxsize=64)
def _columns(header: tuple[str, ...], fields: tuple[tuple[str, ...], ...]) -> list[str | None]:
    """The file's own name for each field."""
    plain = {re.sub(r"[\s_-]", "", name).lower(): name for name in header}
    return [next((plain[key] for name in names if (key := name.replace("_", "")) in plain), None) for names in fields]
