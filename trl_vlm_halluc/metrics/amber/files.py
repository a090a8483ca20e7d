"""AMBER's annotations, questions and word lists, from a folder or from its repository."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from trl_vlm_halluc.errors import InputError
from trl_vlm_halluc.storage import StrPath, cache_dir
from trl_vlm_halluc.storage.downloads import download
from trl_vlm_halluc.storage.text import read_text

URL = "https://raw.githubusercontent.com/junyangwang0410/AMBER/534babf6bbfcce2e735c26289dedfb21cef3c939/data"
SHA256 = {
    "annotations.json": "db22a436c4836fbb295e60b4e80d519573077579fb7032f01b193c1bd022b797",
    "relation.json": "c4c1491e9bbc3209abc1888c12a1bf8413bdbab8a0d8be04b990a2e7680cf23e",
    "safe_words.txt": "f92cf1123f4578a2630832fac3e6ac4de36212ea55859d3bed4fd233723f4043",
    "query/query_generative.json": "b7e4c36596126ee36d2c3922638b7fa98743c26efda78fea2315f4425258d087",
    "query/query_discriminative.json": "1502887ac020f4bb7ea564af4e37bddcb030d61b78490d00f9da492a2307abb8",
}
_DIMENSIONS = {
    "discriminative-hallucination": "existence",
    "discriminative-attribute-state": "state",
    "discriminative-attribute-number": "number",
    "discriminative-attribute-action": "action",
    "discriminative-relation": "relation",
    "relation": "relation",
}


class Description(NamedTuple):
    image: str
    text: str
    truth: list[str]
    hallu: list[str]  # absent objects that people would expect there


class Question(NamedTuple):
    image: str
    text: str
    label: str  # "yes" or "no"
    dimension: str


@dataclass(frozen=True)
class AmberData:
    descriptions: dict[int, Description]
    questions: dict[int, Question]
    relations: dict[str, list[str]]  # the other words that count for an object
    safe_words: frozenset[str]  # never invented
    paths: list[Path]

    @property
    def vocabulary(self) -> set[str]:
        return set(self.relations).union(*self.relations.values())


def load_amber(data: AmberData | StrPath | None = None) -> AmberData:
    """Read a clone of AMBER's repository, its `data` folder, or a folder of those files. With None, download them."""
    if isinstance(data, AmberData):
        return data
    paths = [_find(data, name) for name in SHA256]
    annotations, relation, safe_words, *query_files = paths
    asked: dict[int, Any] = {}
    for path in query_files:
        with _reading(path):
            asked |= {row["id"]: (row["image"], row["query"]) for row in json.loads(read_text(path))}
    with _reading(relation):
        relations = {word: list(others) for word, others in json.loads(read_text(relation)).items()}
    descriptions, questions = {}, {}
    with _reading(annotations):
        for row in json.loads(read_text(annotations)):
            image, text = asked[key := row["id"]]
            if row["type"] == "generative":
                descriptions[key] = Description(image, text, row["truth"], row["hallu"])
            else:
                questions[key] = Question(image, text, row["truth"], _DIMENSIONS[row["type"]])
    return AmberData(descriptions, questions, relations, frozenset(read_text(safe_words).split()), paths)


def _find(folder: StrPath | None, name: str) -> Path:
    if folder is None:
        advice = "Fetch AMBER's repository some other way, and give its folder with --data."
        return download(f"{URL}/{name}", SHA256[name], cache_dir("amber") / name, advice)
    leaf = PurePosixPath(name).name
    for path in Path(folder, leaf), Path(folder, name), Path(folder, "data", name):
        if path.is_file():
            return path
    raise InputError(f"{folder} is not AMBER's data folder: it has no {leaf}.")


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (json.JSONDecodeError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is damaged, or does not go with AMBER's other files: {error!r}.") from error
