"""Find what a list, a form or a table denies. Chat models write these, and the denial is then in no sentence."""

import re
from collections.abc import Iterator
from itertools import pairwise

from .english import AUXILIARIES, word_set

Span = tuple[int, int]

_MARKS = (*":|?=(~[#*•❌✗✘🚫☐—–", "- ", "\n1")  # prose seldom has one
_LONGEST_LINE = 2000  # characters; a longer one is no heading, item or row
_MARKUP = str.maketrans('*_`"#', "     ")  # keeps every offset
_ITEM = re.compile(r"([ \t]*)(?:[-*+•–]|\d+[.)]|[a-z]\))[ \t]+")

_SEEN = r"(?:present|visible|seen|shown|pictured|depicted|found|detected|observed|identified|apparent|in sight|in view)"
_HERE = r"(?:here|at all|(?:in|from) (?:the |this )?(?:image|picture|photo|scene|frame|view))"
_ABSENT = (
    rf"(?:(?:there (?:is|are) |[❌✗✘🚫]\ufe0f? ?)?(?:no one|nobody|nothing|"
    r"none|no(?!\. ?\d)|nope|nil|zero|0|false|absent|missing|n/a|[❌✗✘🚫])"
    rf"(?: (?:is |are )?{_SEEN}| (?:that )?i can see)?"
    rf"|(?:[❌✗✘🚫] ?)?not (?:{_SEEN}|applicable|there|{_HERE}))(?: {_HERE})?"
)
_IS_ABSENT = re.compile(rf"{_ABSENT}(?:\.|,? ?\(.*\))?")
# "Cars: none", "Cars (0)", "Any cars? No." The value may stand on the next line.
_ABSENT_VALUE = re.compile(
    rf"(?P<mark>[:=?(—–]| -+ )\s*(?:[-•] +)?(?:(?:a|answer) *: *)?{_ABSENT} *(?=[,;!)}}(—–]|\.(?!\d)|- |$)",
    re.MULTILINE,
)
_LABEL = re.compile(r"[^\n.,;:!?(){}|]*$")
_LABEL_OPENER = re.compile(
    r"\W*(?:\d+\W+)?(?:(?:is|are) there |(?:do|can) you see |(?:total )?(?:number|count|presence) of |how many )?"
)
# In "people on the bench" the bench is not denied, nor the dog in "the dog's collar" or "is the dog asleep?".
_END_OF_SUBJECT = re.compile(r"\b(?:the|this|his|her|their|its|on|in|at|with|near|by|of|behind|under)\b|\w+'s\b|$")
_CROSSED_OUT = re.compile(r"~~[^~\n]+~~|(?:[❌✗✘🚫☐]|\[ \])[^\n,;|✅✓✔☑]*")

_NEGATIONS = word_set("no not none absent missing isn't aren't don't doesn't didn't can't cannot lacks without")
_ABOUT_PRESENCE = AUXILIARIES | word_set("""
    object objects item items thing things element elements class classes what what's that which there it i we you the
    this these following any of in from image picture photo scene frame view here present visible seen shown pictured
    depicted found detected observed included see find detect contain include show appear sign signs evidence notably
    notable clearly also however but and note common expected
""")
_DANGLING_DENIAL = re.compile(
    r"(?:\b(?:no|lacks|without)|(?:not|n't) (?:have|contain|include|show|feature|see))(?: any)?"
    r"(?: (?:of )?(?:the following|these))?$"
)
_HEADING = re.compile(r"(?:^|(?<=[.;!] ))([^.;!:\n]+):([^.;\n]*)")

_PRESENCE_COLUMN = re.compile(
    rf"{_SEEN}|{_HERE}|\b(?:presence|exists?|count|number|quantity|qty|how many|status|answer|value|result|yes)\b"
    r"|^(?:description|details?|observation|)$"
)
_RULE = re.compile(r"[\s|:+-]*")


def denied_by_layout(text: str) -> Iterator[Span]:
    """The characters of a lower-case text that name things only to say that they are not there."""
    if not any(map(text.__contains__, _MARKS)):
        return
    plain = text.translate(_MARKUP)
    yield from _labels_of_absent_values(plain)
    yield from (match.span() for match in _CROSSED_OUT.finditer(plain) if _opens_item(plain, match))
    yield from _under_denying_headings(text, plain)
    if "|" in text:
        yield from _table_cells(plain)


def _opens_item(plain: str, mark: re.Match[str]) -> bool:
    return mark[0].startswith("~") or not plain[max(0, mark.start() - 3) : mark.start()].rstrip(" ")[-1:].isalpha()


def _labels_of_absent_values(plain: str) -> Iterator[Span]:
    for value in _ABSENT_VALUE.finditer(plain):
        stop = value.start()
        start = _LABEL.search(plain, max(0, stop - 80), stop).start()  # type: ignore[union-attr]
        start = _LABEL_OPENER.match(plain, start, stop).end()  # type: ignore[union-attr]
        subject = plain[start : _END_OF_SUBJECT.search(plain, start, stop).start()]  # type: ignore[union-attr]
        if len(subject.split()) <= 4 and not any(
            word.endswith("ing") for word in subject.split()[1:]
        ):  # not a sentence
            yield start, start + len(subject)


def _is_denying(heading: str) -> bool:
    """ "Not present", "I do not see any of these", "The kitchen has no"; but not "There are no people"."""
    words = re.findall(r"[a-z']+", heading)
    if len(words) > 1 and _DANGLING_DENIAL.search(" ".join(words)):
        return True
    negations = [word for word in words if word in _NEGATIONS]
    return (
        len(negations) == 1 and words not in (["no"], ["none"]) and _ABOUT_PRESENCE.issuperset(set(words) - _NEGATIONS)
    )


def _lines(text: str) -> Iterator[Span]:
    return (line.span() for line in re.finditer(r".+", text) if len(line[0]) < _LONGEST_LINE and not line[0].isspace())


def _under_denying_headings(text: str, plain: str) -> Iterator[Span]:
    depth: int | None = None  # under a denying heading: the indent that an item must pass
    last: str | None = None  # the kind of the last item under it
    previous_end = 0
    for start, end in _lines(text):
        item = _ITEM.match(text, start, end)
        line = plain[item.end() if item else start : end].rstrip()
        is_heading = line.endswith(":") or (not item and text[start:end].lstrip().startswith(("#", "**")))
        follows = start == previous_end + 1
        is_bare_item = (
            not (item or is_heading) and (last is None or (last == "bare" and follows)) and _is_bare_list(line)
        )
        is_item = item and depth is not None and len(item[1]) > depth and not (is_heading and _is_generic(line))
        opens_paragraph = not (item or follows)
        previous_end = end
        if depth is not None and (is_item or is_bare_item):
            last = "marked" if item else "bare"
            # What follows the name explains: "- Dog: the animal is a cat".
            name = re.split(r"[:(—–]| - |\b(?:but|only|though|although)\b", line)[0]
            yield start, (item.end() if item else start) + len(name)
            continue
        depth, last, offset = None, None, item.end() if item else start
        for heading in _HEADING.finditer(f"{line}:" if ":" not in line and (is_heading or opens_paragraph) else line):
            if _is_denying(heading[1]) or (line.strip() == "no:" and not item):
                if heading[2].strip():
                    yield offset + heading.start(2), offset + heading.end(2)
                else:
                    depth = len(item[1]) if item else -1


def _is_bare_list(line: str) -> bool:
    """ "oven" or "dog, cat", and no sentence."""
    return ":" not in line and all(len(part.split()) <= (2 if line.endswith(".") else 4) for part in line.split(","))


def _is_generic(heading: str) -> bool:
    return _ABOUT_PRESENCE.issuperset(re.findall(r"[a-z']+", heading))


def _table_cells(plain: str) -> Iterator[Span]:
    rows = [(start, plain[start:end]) for start, end in _lines(plain)]
    header: list[re.Match[str]] = []
    for (start, line), (_, following) in pairwise([*rows, (0, "")]):
        if "|" not in line:
            header = []
        if "|" not in line or _RULE.fullmatch(line):
            continue
        cells = list(re.compile(r"[^|]+").finditer(plain, start + len(line) - len(line.lstrip()), start + len(line)))
        if "|" in following and _RULE.fullmatch(following):
            header = cells
            continue
        for index, cell in enumerate(cells):
            title = header[index][0].strip() if index < len(header) else ""
            if _is_denying(title):
                yield cell.span()
            elif _IS_ABSENT.fullmatch(cell[0].strip()):
                # Under "Moving?" a "no" denies nothing, and under "Dog" it denies that.
                if _PRESENCE_COLUMN.search(title) and (header or index == 1):
                    yield cells[0].start(), cell.start()
                elif title:
                    yield header[index].span()
