"""The `reference` protocol: read a caption as the published CHAIR script does, faults included.

The script tokenises and singularises every word of every caption. Neither step looks past white space in a way that
touches an object, so here each distinct run of non-space characters is analysed once.
"""

import hashlib
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate
from pathlib import Path

from nltk.tokenize import NLTKWordTokenizer, PunktSentenceTokenizer
from textblob.en.inflect import singularize

from trl_vlm_halluc.errors import InputError
from trl_vlm_halluc.objects import Mention, Vocabulary, load_vocabulary
from trl_vlm_halluc.storage import StrPath, cache_dir
from trl_vlm_halluc.storage.downloads import download
from trl_vlm_halluc.storage.text import read_text

# The word list has no licence, so it is fetched from its authors and never shipped.
SYNONYMS_URL = (
    "https://raw.githubusercontent.com/LisaAnne/Hallucination/"
    "6e4d33c4bedf6dfcd24c61bf527f40714717be47/data/synonyms.txt"
)
SYNONYMS_SHA256 = "b685537b36fe21b791c87151b96a991ceb582edff19f3da204dcc7a7905502f2"
# The same list with its lines stripped, which a copy saved on Windows still matches.
_ROWS_SHA256 = "7dfc27d79057ee0dcdb37144c501c0f1e83e818fef39d730dc859a376a5431a4"

# The only word pairs that the script joins, by their second word. Its other two-word synonyms never match whole.
_JOINED = {
    "bat": "baseball", "ball": "sports", "bear": "teddy", "bike": "motor", "case": "suit", "computer": "laptop",
    "cycle": "motor", "dog": "hot", "drier": "hair", "glass": "wine", "glove": "baseball", "hydrant": "fire",
    "light": "stop street traffic", "meter": "parking", "phone": "cell mobile", "plane": "air", "plant": "potted",
    "plate": "home", "racket": "tennis", "sign": "stop", "signal": "traffic", "track": "train",
}  # fmt: skip
_ANIMALS = ("animal", "bear", "bird", "cat", "cow", "cub", "dog", "elephant", "giraffe", "horse", "sheep", "zebra")
PAIRS = {
    **{(first, second): f"{first} {second}" for second, firsts in _JOINED.items() for first in firsts.split()},
    **{(age, animal): animal for age in ("adult", "baby") for animal in _ANIMALS},
    ("passenger", "jet"): "jet",
    ("passenger", "train"): "train",
    ("bow", "tie"): "tie",
    ("toilet", "seat"): "toilet",
    ("wine", "glas"): "wine glass",  # "glass", singularised
}
_PAIR_OPENERS = frozenset(first for first, _ in PAIRS)
_SPACE = re.compile(r"(\s+)")
_PLAIN_WORD = re.compile(r"([a-z]+)([.,]?)")
_SENTENCES, _WORDS = PunktSentenceTokenizer(), NLTKWordTokenizer()
# `singularize` is slow, and changes no word that has another ending.
_PLURAL_ENDINGS = ("s", "a", "i", "ae", "ice", "eaux", "en", "people", "geese", "kine", "teeth", "feet", "our", "'")


class ReferenceVocabulary(Vocabulary):
    """COCO's classes, found by the published script's rules and word list."""

    protocol = "reference"

    def __init__(self, synonyms: StrPath | None = None) -> None:
        path = download_synonyms() if synonyms is None else Path(synonyms)
        lines = read_text(path).strip().splitlines()
        # Splitting exactly as the script does keeps its entries with stray spaces from matching.
        rows = [line.strip().split(", ") for line in lines if line.strip()]
        if sorted(row[0] for row in rows) != sorted(load_vocabulary().classes):
            raise InputError(f"{path} is not CHAIR's word list: expected a line 'class, synonym, ...' per COCO class.")
        published = hashlib.sha256("\n".join(", ".join(row) for row in rows).encode()).hexdigest() == _ROWS_SHA256
        super().__init__({row[0]: [] for row in rows}, "coco" if published else f"{path.name} (edited word list)")
        self._class_of = {word: row[0] for row in rows for word in row}

    def canonical(self, label: str) -> str | None:
        return load_vocabulary().canonical(label)

    def find(self, text: str, asserted_only: bool = True) -> list[Mention]:
        """Every match, since the script knows no negation."""
        parts = _SPACE.split(text)
        starts = list(accumulate(map(len, parts), initial=0))[::2]
        tokens = [(token, start) for chunk, start in zip(parts[::2], starts, strict=True) for token in _tokens(chunk)]
        words = [token[0] for token, _ in tokens]
        found = [(word, first, last) for word, first, last in self._joined(words) if word in self._class_of]
        if any(word == "toilet" for word, _, _ in found):
            found = [entry for entry in found if entry[0] != "seat"]
        return [
            Mention(self._class_of[word], tokens[first][1] + tokens[first][0][1], tokens[last][1] + tokens[last][0][2])
            for word, first, last in found
        ]

    def _joined(self, words: list[str]) -> Iterator[tuple[str, int, int]]:
        """The words that matter, with pairs joined from left to right, each with its first and last token."""
        taken = -1
        for index in [index for index, word in enumerate(words) if word in self._class_of or word in _PAIR_OPENERS]:
            if index > taken:
                pair = PAIRS.get((words[index], words[index + 1])) if index + 1 < len(words) else None
                taken = index + (pair is not None)
                yield pair or words[index], index, taken


@lru_cache(maxsize=1 << 16)
def _singular(word: str) -> str:
    return singularize(word) if word.endswith(_PLURAL_ENDINGS) or "-" in word else word


@lru_cache(maxsize=1 << 17)
def _tokens(chunk: str) -> tuple[tuple[str, int, int], ...]:
    """The singularised NLTK tokens of a run of non-space characters, with their spans in it."""
    lower = chunk.lower()
    if plain := _PLAIN_WORD.fullmatch(lower):
        pieces = [piece for piece in plain.groups() if piece]
    else:
        pieces = [piece for sentence in _SENTENCES.tokenize(lower) for piece in _WORDS.tokenize(sentence)]
    tokens, position = [], 0
    for piece in pieces:
        start = lower.find(piece, position)
        if start >= 0:  # NLTK respells quotes, which are never objects
            position = start + len(piece)
        tokens.append((_singular(piece), max(start, 0), min(position, len(chunk))))
    return tuple(tokens)


def download_synonyms() -> Path:
    """The published word list, from the cache or from its source, checked against its checksum either way."""
    advice = "Fetch the reference protocol's word list some other way, and give it with --synonyms."
    return download(SYNONYMS_URL, SYNONYMS_SHA256, cache_dir("chair") / "synonyms.txt", advice)
