"""Split text into lower-case words and punctuation marks that remember where they stood."""

import re
import unicodedata
from bisect import bisect_left
from itertools import accumulate

# Markdown marks, quotes and the hyphen inside a word fall between tokens; a dash between spaces is punctuation.
_AFTER_LETTERS = r"(?:'t\b)?|'(?<=[\w*]')s\b|[.,;:!?()\[\]|/&\n—–]|-(?<=[ -]-)"
_TOKEN = re.compile(rf"((?:[^\W_]++[\u0300-\u036f]*+)+{_AFTER_LETTERS})")  # an accent may be a character of its own
_ASCII_TOKEN = re.compile(rf"([a-z0-9]+{_AFTER_LETTERS})")  # the same, and faster
# Each replacement keeps the length, so that offsets hold. "İ" alone grows when it is lower-cased.
_PLAIN = str.maketrans("’‘ʼ“”‐‑İ", "'''\"\"--i")
EDGE = "."
_PADDING = [EDGE] * 8


class Tokens:
    """`words[i]` follows the separator `gaps[i]`. Looking a few words past either end finds a full stop."""

    __slots__ = ("_offsets", "gaps", "text", "words")

    def __init__(self, text: str) -> None:
        self.text = (text if text.isascii() else text.translate(_PLAIN)).lower()
        parts = (_ASCII_TOKEN if self.text.isascii() else _TOKEN).split(self.text)
        self.words: list[str] = parts[1::2] + _PADDING
        if not unicodedata.is_normalized("NFKC", self.text):
            self.words = list(map(_plain_letters, self.words))
        self.gaps: list[str] = parts[::2] + _PADDING
        self._offsets = list(accumulate(map(len, parts)))

    def span(self, first: int, stop: int) -> tuple[int, int]:
        """The characters of `words[first:stop]`."""
        return self._offsets[2 * first], self._offsets[2 * stop - 1]

    def index_at(self, offset: int) -> int:
        """The first word that starts at or after a character."""
        return (bisect_left(self._offsets, offset) + 1) // 2


def _plain_letters(word: str) -> str:
    """Join accents to their letters, and undo ligatures and full-width forms. "¼" stays one word."""
    plain = unicodedata.normalize("NFKC", word)
    return plain if plain.isalnum() else word


def phrase(text: str) -> tuple[str, ...]:
    """The tokens of a term, as they would be found in a sentence."""
    return tuple(Tokens(unicodedata.normalize("NFC", text).rstrip(". ")).words[: -len(_PADDING)])
