"""A statement as a yes-or-no question."""

import re

_INSTRUCTION = "Answer yes or no. "  # first, so that a photo's questions share it
_INVERTIBLE = re.compile(r"(?P<subject>(?:there|the [^\"]+?)) (?P<verb>is|are) (?P<rest>.+)", re.DOTALL)
_HAVING = re.compile(r"(?P<subject>the .+?) (?P<verb>has|have) (?P<rest>.+)")


def question(statement: str) -> str:
    """ "The bus is red." becomes "Is the bus red?", which is shorter than "Is it true that" and as telling."""
    clause = statement[:1].lower() + statement[1:].removesuffix(".")
    if match := _INVERTIBLE.fullmatch(clause):
        return f"{_INSTRUCTION}{match['verb'].capitalize()} {match['subject']} {match['rest']}?"
    if match := _HAVING.fullmatch(clause):
        return f"{_INSTRUCTION}{'Does' if match['verb'] == 'has' else 'Do'} {match['subject']} have {match['rest']}?"
    return f"{_INSTRUCTION}Is it true that {clause}?"
