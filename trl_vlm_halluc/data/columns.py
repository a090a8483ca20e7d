"""Which field of a record is which. The one to score is never picked from among several."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from trl_vlm_halluc.errors import InputError, listed
from trl_vlm_halluc.objects.english import word_set

# A field with one of these words in its name may hold what a model wrote...
_MADE = word_set("""
    output outputs response responses reply pred preds prediction predictions predicted generated generation completion
    hypothesis result
""")
_TEXT = word_set("caption captions text answer answers description desc alt alttext")
# ...unless it has one of these, which name the truth or a fact about the record...
_NOT_OUTPUT = word_set("""
    gt truth groundtruth gold reference references ref refs target expected correct true human reasoning thinking
    thought id ids path url filename status non error reason type length tokens score time timestamp date
""")
# ...or is "prompt_text" rather than "predicted_label".
_GIVEN = word_set("label labels prompt instruction question query input system")
# Nor is other prose taken for a model's if its name has one of these.
_ABOUT_THE_RECORD = (
    _NOT_OUTPUT
    | _GIVEN
    | word_set("""
    image img photo file folder name title category class object objects tags keywords note notes comment comments
    author source license licence split dataset created updated
""")
)
_PROSE = re.compile(r"[^\W\d_]\W*\s\W*[^\W\d_]|^\W*(?:yes|no)\b|[\u3040-\u9fff]{2}", re.IGNORECASE)
_SAMPLE = 200  # records


@lru_cache(maxsize=1024)
def _words(name: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def find_column(header: Iterable[str], names: Sequence[str]) -> str | None:
    """The file's own spelling of the first of `names` that it has. Case, spaces and underscores do not count."""
    plain = {"".join(_words(name)): name for name in header}
    return next((plain[key] for name in names if (key := "".join(_words(name))) in plain), None)


def is_output_name(name: str) -> bool:
    words = set(_words(name))
    return not words & _NOT_OUTPUT and bool(words & _MADE or (words & _TEXT and not words & _GIVEN))


def holds_questions(records: Sequence[Mapping[str, Any]], name: str) -> bool:
    """ "text" is the answer in LLaVA's files, and the question in POPE's own, to which people add their answers."""
    return find_column([name], ["text"]) is not None and all("?" in str(record[name]) for record in records)


def output_column(records: Sequence[Mapping[str, Any]], names: Sequence[str], what: str, column: str | None) -> str:
    """The one of `names` that holds the model's words in records of one shape. `column` is the user's choice."""
    fields = listed(filter(None, records[0]), 30)
    if column is not None:
        if found := column if column in records[0] else find_column(records[0], [column]):
            return found
        raise InputError(f"there is no field '{column}'. The fields are: {fields}")
    plausible: list[str] = []
    for name in filter(str.strip, names):
        is_copy = any(all(record[name] == record[other] for record in records) for other in plausible)
        if not is_copy and _may_be_output(name, [record[name] for record in records[:_SAMPLE]]):
            plausible.append(name)
    if not plausible:
        raise InputError(f"expected the {what}, but the fields are: {fields}. Name its field with --column")
    if len(plausible) > 1:
        raise InputError(f"more than one field could be the {what}: {listed(plausible)}. Choose one with --column")
    return plausible[0]


def _may_be_output(name: str, values: list[Any]) -> bool:
    """By its name, or else by holding prose, as a column named after a model does."""
    if is_output_name(name):
        return True
    if _words(name) == ("model",) or not _ABOUT_THE_RECORD.isdisjoint(_words(name)):
        return False
    prose = [value for value in values if isinstance(value, str) and _PROSE.search(value)]
    return len(prose) > len(values) / 2
