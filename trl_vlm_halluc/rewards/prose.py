"""Cheap signs that a text has stopped being English prose: a list of nouns, or gibberish.

These catch what a policy can find by gaming an object reward. Fluent nonsense is the KL penalty's business.
"""

import re
from collections.abc import Sequence

from trl_vlm_halluc.objects import Mention
from trl_vlm_halluc.objects.english import word_set

_DETERMINERS = word_set("a an the some several many few another each every both its his her their one two three four")
_CONNECTIVES = word_set(
    """of in on at to with by for from into onto over under near beside behind between through across along around
    against above below inside outside next up down off as and or but while that which who there it they he she this
    these those is are was were be been has have can may not no"""
)
_FUNCTION_WORDS = _DETERMINERS | _CONNECTIVES

_WORD = re.compile(r"[^\W\d_]+(?:['’-][^\W\d_]+)*")
_ITEM_BREAK = re.compile(r"[,;.!?\n/|]|\b(?:and|or|plus)\b", re.IGNORECASE)
_UNPRONOUNCEABLE = re.compile(r"^[b-df-hj-np-tv-xz]{3,}$|[b-df-hj-np-tv-xz]{6}|(.)\1\1|q[^u]")
# A word that needs a noun after it, and gets a word or a mark that cannot start one.
_LEFT_HANGING = re.compile(
    r"\b(?:(?:an?|the|its|their)\s+(?:an?|the|its|his|her|their|in|on|at|to|with|by|for|from|it|they|so)\b"
    r"|(?:an?|the|its|their|of|with|from|at|and|or)(?:\s*[,.;]|\s+(?:of|and|or)\b)"
    r"|(?:an?|the|its|their|of|with|from|at|in)\s+(?:is|are|was|were|be)\b)"
)
_OBJECT = "object"


def degeneracy(caption: str, mentions: Sequence[Mention]) -> float:
    """0 for prose, rising to 1 for an empty text, a list or gibberish."""
    words = _WORD.findall(caption.lower())
    if not words:
        return 1.0
    function_share = sum(word in _FUNCTION_WORDS for word in words) / len(words)
    broken = sum(bool(_UNPRONOUNCEABLE.search(word)) for word in words)
    broken += len(_LEFT_HANGING.findall(caption.lower()))
    foreign = sum(not char.isascii() or char in "!#$%&+<=>?@[\\]^_`{|}~0123456789" for char in caption)
    return max(
        _ramp(_listed_share(caption, mentions), 0.4, 0.7),
        _ramp(function_share, 0.22, 0.1),  # descriptions have about 0.45
        _ramp(function_share, 0.75, 0.9) * (len(words) > 8),
        _ramp((broken - 1) / len(words), 0.0, 0.04),  # one may be an acronym, or "vitamin A."
        _ramp(foreign / len(caption), 0.1, 0.25),
    )


def _listed_share(caption: str, mentions: Sequence[Mention]) -> float:
    """The share of content words in items that say nothing of their noun, such as ", a dog,"."""
    for mention in reversed(mentions):  # "dining table" is one noun
        caption = f"{caption[: mention.start]}{_OBJECT}{caption[mention.end :]}"
    listed = total = 0
    for item in _ITEM_BREAK.split(caption.lower()):
        words = [word for word in _WORD.findall(item) if word not in _DETERMINERS]
        content = sum(word not in _CONNECTIVES for word in words)
        is_bare = content == 1 or (content == len(words) and content == 2) or set(words) == {_OBJECT}
        is_chain = words.count(_OBJECT) == content > 3  # nouns and connectives alone
        total += content
        listed += content * (is_bare or is_chain)
    return listed / total if total else 1.0


def _ramp(value: float, fine: float, bad: float) -> float:
    return min(max((value - fine) / (bad - fine), 0.0), 1.0)
