"""A claim, and the verdicts that it can get."""

from enum import StrEnum


class Verdict(StrEnum):
    TRUE = "true"
    FALSE = "false"
    UNSURE = "unsure"
