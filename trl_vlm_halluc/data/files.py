"""JSON in its three framings, CSV and workbooks, as people save them."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

lazy import python_calamine

from trl_vlm_halluc.data.ids import require_unique
from trl_vlm_halluc.errors import InputError
from trl_vlm_halluc.storage import StrPath, write_text
from trl_vlm_halluc.storage.text import read_text

# Joining files with `cat` leaves their byte-order marks between the values.
_BETWEEN_VALUES = re.compile(r"[\s\ufeff]*")


def read_table_text(path: StrPath) -> str:
    """A file's text. That of a workbook, which is what VLMEvalKit saves, is its first sheet as CSV."""
    if Path(path).suffix.lower() != ".xlsx":
        return read_text(path)
    try:
        rows = python_calamine.load_workbook(path).get_sheet_by_index(0, load_merged_cells=False).to_python()
    except (python_calamine.CalamineError, OSError) as error:
        raise InputError(f"{path} cannot be read as a workbook: {error}.") from error
    # A workbook's numbers are all floats, ids too.
    return _csv([int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in row] for row in rows)


def parse_json(text: str, path: StrPath, drop: Callable[[dict[str, Any]], None] | None = None) -> list[Any]:
    """Every value in JSON, JSON Lines or concatenated JSON. `drop` may thin out each object as it is read."""

    def to_dict(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        record = dict(pairs)
        if len(record) < len(pairs):  # json would keep the last value in silence
            require_unique((key for key, _ in pairs), path, "keys")
        if drop:
            drop(record)
        return record

    decoder = json.JSONDecoder(object_pairs_hook=to_dict, strict=False)
    values, position = [], 0
    try:
        while (position := _BETWEEN_VALUES.match(text, position).end()) < len(text):  # type: ignore[union-attr]
            value, position = decoder.raw_decode(text, position)
            values.append(value)
    except json.JSONDecodeError as error:
        raise InputError(f"{path} is not valid JSON: line {error.lineno}, column {error.colno}: {error.msg}.") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply to be a file of records.") from None
    if not values:
        raise InputError(f"{path} is empty.")
    return values


def parse_table(text: str, path: StrPath, is_header: Callable[[list[str]], bool]) -> list[dict[str, str]]:
    """The rows under the first line that `is_header` accepts, split at commas, semicolons or tabs."""
    stream = io.StringIO(text)
    for header_line, line in enumerate(stream, 1):
        for delimiter in ",;\t":
            header = next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True))
            if is_header(header):
                return _table_rows(stream, header, delimiter, header_line, path)
    return []


def _table_rows(
    lines: Iterable[str], header: list[str], delimiter: str, header_line: int, path: StrPath
) -> list[dict[str, str]]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    columns = max(index for index, name in enumerate(header, 1) if name.strip())
    require_unique((name for name in header if name.strip()), path, "columns")
    rows = []
    try:
        for cells in reader:
            if cells == header or not any(cell.strip() for cell in cells):
                continue
            if len(cells) < columns or any(cell.strip() for cell in cells[columns:]):
                raise csv.Error(f"{len(cells)} cells under {columns} columns")
            rows.append(dict(zip(header[:columns], cells, strict=False)))
    except csv.Error as error:
        raise InputError(
            f"{path}, line {header_line + reader.line_num}: {error}. "
            f"Text that holds {delimiter!r}, a quote or a line break must be quoted."
        ) from None
    return rows


def write_jsonl(path: StrPath, rows: Iterable[Mapping[str, Any]]) -> None:
    """Write JSON Lines, whole or not at all. Escaped to ASCII, so that no reader splits a line inside a text."""
    write_text(path, "".join(json.dumps(row) + "\n" for row in rows))


def write_csv(path: Path, rows: Iterable[Iterable[object]]) -> None:
    """Write a table that a spreadsheet opens rightly: without the byte-order mark, Excel reads another encoding."""
    path.write_text(_csv(map(_as_text, row) for row in rows), encoding="utf-8-sig", errors="replace", newline="")


def _csv(rows: Iterable[Iterable[object]]) -> str:
    csv.writer(text := io.StringIO()).writerows(rows)
    return text.getvalue()


def _as_text(cell: object) -> object:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(tuple("=+-@")) else cell
