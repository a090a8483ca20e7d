"""Files of captions, answers and questions."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from trl_vlm_halluc.data.columns import find_column, holds_questions, is_output_name, output_column
from trl_vlm_halluc.data.files import parse_json, parse_table, read_table_text
from trl_vlm_halluc.data.ids import ImageId, normalize_id, require_unique
from trl_vlm_halluc.data.logs import flattened, logged_output
from trl_vlm_halluc.errors import InputError
from trl_vlm_halluc.metrics.answers import parse_label
from trl_vlm_halluc.storage import StrPath

MAX_CHARACTERS = 100_000

# What other tools call each field, best first.
_IMAGE = (
    "image_id", "image", "file_name", "image_path", "image_name", "image_file", "img_id", "img", "file", "path",
    "file_path", "image_filename", "img_path", "photo", "photo_id", "picture",
)  # fmt: skip
_QUESTION_ID = ("question_id", "qid", "id")
_QUESTION = ("question", "prompt", "query")
_LABEL = ("label", "gt_answer", "ground_truth", "gt", "answer")
_SETTING = ("setting", "category", "split")

Record = dict[str, Any]


class CaptionRow(NamedTuple):
    written_id: Any  # as the file has it, to give back to the user
    image_id: ImageId  # in its one spelling, for matching
    text: str  # as the file has it, reasoning included


class Answer(NamedTuple):
    """A reply, and what else its record says. What it does not say is ""."""

    text: str
    question: str
    image: str
    label: str
    setting: str
    doc_id: str  # its row in lmms-eval's data set


class Question(NamedTuple):
    image: ImageId | None  # as the file names it
    text: str
    label: str  # "yes" or "no"


def read_caption_rows(path: StrPath, column: str | None = None) -> list[CaptionRow]:
    """Every row, in the file's order. A photo may have several, or a list. `column` names the captions' field."""

    def reader(records: list[Record], key: str) -> Callable[[Record], list[CaptionRow]]:
        others = [name for name in records[0] if name != key]
        field = output_column(records, others, "caption", column or logged_output(records[0]))
        return lambda record: [
            CaptionRow(record[key], normalize_id(record[key]), own) for own in _captions(record[field])
        ]

    return [row for _, rows in _read(path, "image id", (*_IMAGE, "id"), "caption", reader) for row in rows]


def read_captions(path: StrPath, column: str | None = None) -> dict[ImageId, str]:
    """Each image's one caption, in the file's order. `Annotations.match` tells which image a file name means."""
    return _by_id([(row.image_id, row.text) for row in read_caption_rows(path, column)], path, "image ids")


def read_answer_rows(path: StrPath, column: str | None = None) -> list[tuple[ImageId, Answer]]:
    """Every question id and its answer, in the file's order. A file with several of POPE's settings may repeat ids."""

    def reader(records: list[Record], key: str) -> Callable[[Record], Answer]:
        asking = [name for name in records[0] if holds_questions(records, name)]
        others = [name for name in records[0] if name not in (key, *asking)]
        if asking and not column and all(find_column([name], (*_IMAGE, "label", "object")) for name in others):
            raise InputError("it holds questions, not answers. Put each answer in a field called 'answer'")
        field = output_column(records, others, "answer", column or logged_output(records[0]))
        rest = [name for name in records[0] if name != field]
        facts = [find_column(rest, names) for names in ((*_QUESTION, *asking), _IMAGE, _LABEL, _SETTING, ["doc_id"])]
        return lambda record: Answer(
            _answer(record[field]), *(str(record[name]) if name and record[name] is not None else "" for name in facts)
        )

    return _read(path, "question id", _QUESTION_ID, "answer", reader)


def read_answers(path: StrPath, column: str | None = None) -> dict[ImageId, str]:
    """The answer to each question id. `column` names the answers' field."""
    return _by_id([(key, answer.text) for key, answer in read_answer_rows(path, column)], path, "question ids")


def read_questions(path: StrPath) -> dict[ImageId, Question]:
    """The POPE question with each question id."""

    def reader(records: list[Record], _: str) -> Callable[[Record], Question]:
        fields = [find_column(records[0], names) for names in (_LABEL, _IMAGE, ("question", "text", *_QUESTION))]
        if fields[0] is None:
            raise InputError(f"expected the label ({', '.join(_LABEL)}), but found {records[0]!r:.160}")
        return lambda record: _question(*(record[field] if field else None for field in fields))

    return _by_id(_read(path, "question id", _QUESTION_ID, "label", reader), path, "question ids")


def _question(label: Any, image: Any, text: Any) -> Question:
    if (answer := parse_label(label)) is None:
        raise InputError(f"the label is {label!r}, not yes or no")
    return Question(None if image in (None, "") else normalize_id(image), _text(text, "question"), answer)


def _captions(value: Any) -> list[str]:
    """Sampling gives a list of captions. A list of single words is one caption's tokens, and is refused."""
    sampled = isinstance(value, list) and any(isinstance(own, str) and " " in own.strip() for own in value)
    return [_text(own, "caption") for own in (value if sampled else [value])]


def _answer(value: Any) -> str:
    """A classifier's answer may be saved as 1 or true."""
    return str(value) if isinstance(value, int | float) and parse_label(value) else _text(value, "answer")


def _text(value: Any, what: str) -> str:
    if isinstance(value, list) and len(value) == 1:  # as `batch_decode` returns it
        value = value[0]
    if value is None or (isinstance(value, float) and math.isnan(value)):  # as pandas saves an empty cell
        return ""
    if not isinstance(value, str):
        raise InputError(f"the {what} is {value!r:.80}, not a text")
    if len(value) > MAX_CHARACTERS:
        raise InputError(f"the {what} is longer than the limit of {MAX_CHARACTERS:,} characters")
    return value


def _by_id[Row](rows: list[tuple[ImageId, Row]], path: StrPath, ids: str) -> dict[ImageId, Row]:
    require_unique((key for key, _ in rows), path, ids)
    return dict(rows)


def _read[Row](
    path: StrPath,
    id_name: str,
    id_fields: Sequence[str],
    content: str,
    reader: Callable[[list[Record], str], Callable[[Record], Row]],
) -> list[tuple[ImageId, Row]]:
    """Each record's id and row. `reader` sees all the records of one shape and their id's field, and reads each."""
    records = _records(path, id_fields, content)
    expected = f"the {id_name} ({', '.join(id_fields)}) and the {content}"
    if not records:
        raise InputError(f"{path} has no records. Expected JSON, or CSV with a header, that gives {expected}.")
    if isinstance(records[0], dict) and logged_output(records[0]):
        records = [flattened(record) if isinstance(record, dict) else record for record in records]
    shapes = defaultdict(list)
    for record in records:
        shapes[tuple(record) if isinstance(record, dict) else ()].append(record)

    rows, readers = [], {}
    for number, record in enumerate(records, 1):
        shape, place = tuple(record) if isinstance(record, dict) else (), f"record {number}"
        try:
            if shape not in readers:
                if (key := find_column(shape, id_fields)) is None:
                    raise InputError(f"expected {expected}, but found {record!r:.160}")
                readers[shape] = key, reader(shapes[shape], key)
            key, read = readers[shape]
            place += f" (id {record[key]!r:.80})"
            rows.append((normalize_id(record[key]), read(record)))
        except InputError as error:
            raise InputError(f"{path}, {place}: {error}.") from None
    return rows


def _records(path: StrPath, id_fields: Sequence[str], content: str) -> list[Any]:
    def has_id(names: Sequence[str]) -> bool:
        named = find_column(names, id_fields) is not None and sum(bool(name.strip()) for name in names) > 1
        return named or logged_output(names) is not None

    def is_header(names: Sequence[str]) -> bool:
        return has_id(names) and any(is_output_name(name) or find_column([name], _LABEL) for name in names)

    text = read_table_text(path)
    if text.lstrip().startswith(("{", "[")) or not text.strip():
        return _json_records(parse_json(text, path), is_header, has_id, id_fields[0], content)
    # A title row such as "File,run 3" may stand above the header, so one with a known name comes first.
    records: list[Record] = parse_table(text, path, is_header) or parse_table(text, path, has_id)
    if not records and str(path).lower().endswith((".json", ".jsonl")):
        parse_json(text, path)  # to say where it stops being JSON
    if records and (key := find_column(records[0], id_fields)):
        for record in records:  # a table has no types, so 42 is a number in it, though 042 stays as written
            if record[key].isascii() and record[key].isdigit() and str(normalize_id(record[key])) == record[key]:
                record[key] = normalize_id(record[key])
    return records


def _json_records(
    values: list[Any],
    is_header: Callable[[list[str]], bool],
    has_id: Callable[[list[str]], bool],
    id_field: str,
    content: str,
) -> list[Any]:
    """Records on their own, in lists, in a list inside one object, or as one `{id: text}` or `{id: record}`."""
    if len(values) == 1 and isinstance(whole := values[0], dict):
        lists = [value for value in whole.values() if isinstance(value, list) and value and isinstance(value[0], dict)]
        for fits in is_header, has_id:
            found = [records for records in lists if fits(list(records[0]))]
            if len(found) == 1 and (fits is is_header or not has_id(list(whole))):
                return found[0]
        if not has_id(list(whole)) and find_column(whole, (id_field, content)) is None:
            return [
                {id_field: key, **value} if isinstance(value, dict) else {id_field: key, content: value}
                for key, value in whole.items()
            ]
    return [record for value in values for record in (value if isinstance(value, list) else [value])]
