"""AMBER's generative part: CHAIR, Cover, Hal and Cog."""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from trl_vlm_halluc.metrics.amber.files import AmberData, Description
from trl_vlm_halluc.metrics.amber.words import Words
from trl_vlm_halluc.metrics.intervals import Tally
from trl_vlm_halluc.metrics.text import words as split_words
from trl_vlm_halluc.objects import Mention


class Match(NamedTuple):
    photo: Description
    caption: str
    mentions: list[Mention]
    invented: list[str]  # repeats included
    covered: set[int]  # places in `photo.truth`, which may hold a word twice
    expected: set[int]  # places in `photo.hallu`

    def row(self) -> dict[str, Any]:
        return {
            "caption": self.caption,
            "mentions": [{"name": own.name, "start": own.start, "end": own.end} for own in self.mentions],
            "true": sorted({mention.name for mention in self.mentions}.difference(self.invented)),
            "invented": sorted(set(self.invented)),
            "missed": [word for place, word in enumerate(self.photo.truth) if place not in self.covered],
        }


def match_description(caption: str, photo: Description, data: AmberData, words: Words) -> Match:
    truth, hallu = _candidates(photo.truth, data.relations), _candidates(photo.hallu, data.relations)
    match = Match(photo, caption, list(words.mentions(caption)), [], set(), set())
    for noun in (mention.name for mention in match.mentions if mention.name not in data.safe_words):
        if not (places := _first(noun, truth, operator.eq)):
            match.expected.update(_first(noun, hallu, operator.eq), _first(noun, hallu, words.similar))
            places = _first(noun, truth, words.similar)
        match.covered.update(places)
        if not places:
            match.invented.append(noun)
    return match


def _candidates(objects: Sequence[str], relations: Mapping[str, list[str]]) -> list[tuple[int, str]]:
    """The words that count for each object, in the order in which they are tried."""
    related = [(place, word) for place, name in enumerate(objects) for word in relations.get(name, ())]
    return [*related, *enumerate(objects)]


def _first(noun: str, candidates: Sequence[tuple[int, str]], fits: Callable[[str, str], bool]) -> list[int]:
    return [place for place, word in candidates if fits(noun, word)][:1]


def tally_descriptions(matches: Sequence[Match]) -> Tally:
    rows = [
        {
            "chair": (len(match.invented), len(match.mentions)),
            "cover": (len(match.covered), len(match.photo.truth)),
            "hal": (bool(match.invented), 1),
            "cog": (len(match.expected), len(match.photo.hallu)),
            "length": (len(split_words(match.caption)), 1),
        }
        for match in matches
    ]
    ratios = {name: tuple(np.array([row[name] for row in rows]).T) for name in rows[0]}
    return Tally.of([match.photo.image for match in matches], ratios)
