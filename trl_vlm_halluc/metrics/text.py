"""Measures of a caption's wording, which show a model that avoids objects by saying little."""

import re
import unicodedata
from collections.abc import Sequence

WORD = re.compile(r"[^\W_]+(?:['’][^\W_]+)?")
_ASCII_WORD = re.compile(r"[a-z0-9]+(?:'[a-z0-9]+)?")  # the same, and faster
_VAGUE = """
    thing object item stuff element entity individual figure creature animal pet vehicle device gadget appliance
    equipment utensil furniture container accessory belonging bag food fruit vegetable
"""
VAGUE_NOUNS = frozenset(
    [*_VAGUE.split(), *(noun + "s" for noun in _VAGUE.split()), "something", "entities", "accessories", "electronics"]
)


def words(text: str) -> list[str]:
    """The lower-case words of a text, without punctuation."""
    return (_ASCII_WORD if text.isascii() else WORD).findall(unicodedata.normalize("NFC", text).lower())


def repetition(text: str) -> float:
    """The share of the text's 4-grams that repeat an earlier one."""
    return repeated_share(words(text))


def repeated_share(tokens: Sequence[str]) -> float:
    """`repetition`, of a text that is already split."""
    count = len(tokens) - 3
    return 1 - len(set(zip(tokens, tokens[1:], tokens[2:], tokens[3:], strict=False))) / count if count > 0 else 0.0
