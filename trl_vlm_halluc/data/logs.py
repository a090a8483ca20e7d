"""The sample logs of lmms-eval and VLMEvalKit, as ordinary records."""

from collections.abc import Collection
from typing import Any

from trl_vlm_halluc.data.columns import find_column

# Each tool's fields. The last holds what the model wrote.
_LMMS_EVAL = ("doc_id", "filtered_resps")
_VLMEVALKIT = ("index", "question", "answer", "prediction")


def logged_output(fields: Collection[str]) -> str | None:
    """The field with the model's words, if these are the fields of a log. In both tools "answer" is the label."""
    logs = (own for own in (_LMMS_EVAL, _VLMEVALKIT) if all(find_column(fields, [name]) for name in own))
    return next((own[-1] for own in logs), None)


def flattened(record: dict[str, Any]) -> dict[str, Any]:
    """A log's record, with the ids, the question and the label under the names that other files use."""
    if "filtered_resps" not in record and (index := find_column(record, ["index"])):
        return {"id": record[index]} | record
    # Older releases of lmms-eval keep the data set's row in `doc`. Newer ones have ids only in each metric's entry.
    doc = record["doc"] if isinstance(record.get("doc"), dict) else {}
    entries = (value for value in record.values() if isinstance(value, dict))
    ids = {name: entry[name] for entry in entries for name in ("question_id", "image_id") if name in entry}
    names = {"input": "prompt", "target": "label", "image_source": "image"}
    return {names.get(name, name): value for name, value in (doc | ids | record).items()}
