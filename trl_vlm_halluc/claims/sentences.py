"""Where a text that was cut off last ended a sentence."""

import re

_CLOSERS = r"[\"'”’»)\]*_」』）]*"
# A line break ends a heading or an item of a list, which need no full stop.
_END = re.compile(rf"[.!?…।؟]+{_CLOSERS}(?=\s|\Z)|[。！？]+{_CLOSERS}|(?<=\S)(?=[ \t\r]*\n)")
_ABBREVIATION = re.compile(r"(?:\b(?:Mrs?|Ms|Dr|Prof|St|Mt|vs|approx|e\.g|i\.e|[A-Z])|\bNo(?=\. \d))\.")
_MAY_END = re.compile(r"\b(?:etc|[ap]\.m|Inc|Ltd|Co|Jr|Sr|Ave|Rd|ft|oz|lbs?)\.(?! +[A-Z]|\s*\n|\s*\Z)")
# A last line that only announces what was cut: a heading, a lead-in, a rule or a list's bare marker.
_ANNOUNCES = re.compile(r"#.*|.*[:：,][*_]*|[\W\d]*|(?:[-*•]|\d+[.)])? *\*\*[^*]*(?<![.!?])\*\*")


def whole_sentences(text: str) -> str:
    """The start of `text`, up to the end of its last whole sentence or list item. It is "" if there is none.

    This is for a text that a limit cut off. One that ended by itself may be whole with no full stop.
    """
    false_ends = {match.end() for pattern in (_ABBREVIATION, _MAY_END) for match in pattern.finditer(text)}
    for end in reversed([match.end() for match in _END.finditer(text)]):
        line = text[:end].rpartition("\n")[2].strip()
        ends_line = text[end:].lstrip(" \t\r").startswith("\n")
        if not _ANNOUNCES.fullmatch(line) and (ends_line or not (end in false_ends or _is_open(line))):
            return text[:end]
    return ""


def _is_open(line: str) -> bool:
    """Whether it stops inside a quotation or brackets."""
    opened = re.search(r'(?:^|[\s(])"[^"\s][^"]*$', line)
    return bool(opened) or any(line.count(left) > line.count(right) for left, right in ("()", "“”"))
