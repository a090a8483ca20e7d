"""The things that a parsed caption names, and which of them each noun or pronoun means."""

from dataclasses import dataclass

lazy from spacy.tokens import Token

from trl_vlm_halluc.claims.grammar import words
from trl_vlm_halluc.claims.grammar.tree import (
    SUBJECTS,
    amount_of,
    children,
    ends_name,
    first_of_list,
    first_word,
    is_concrete,
)
from trl_vlm_halluc.objects import load_vocabulary
from trl_vlm_halluc.objects.coco import ANIMALS
from trl_vlm_halluc.objects.english import looks_plural, word_set

_PERSONAL = word_set("he she him her his")
_PLURAL = word_set("they them their some others both all many most few several")
_SINGULAR = word_set("it its one each another other")
PRONOUNS = _PERSONAL | _PLURAL | _SINGULAR
_RELATIVE = word_set("which that who whom")


@dataclass(frozen=True)
class Thing:
    name: str  # "teddy bear"
    is_plural: bool
    mention: int  # the token that named it

    @property
    def be(self) -> str:
        return "are" if self.is_plural else "is"

    @property
    def have(self) -> str:
        return "have" if self.is_plural else "has"

    @property
    def class_name(self) -> str | None:
        return load_vocabulary().canonical(self.name) or load_vocabulary().canonical(self.name.split()[-1])

    @property
    def is_alive(self) -> bool:
        return self.class_name == "person" or self.class_name in ANIMALS

    def some(self, adjective: str = "") -> str:
        """With the indefinite article, where it takes one."""
        phrase = f"{adjective} {self.name}".strip()
        return phrase if self.is_plural or self.name.split()[-1] in words.UNCOUNTED else f"{article(phrase)} {phrase}"


def article(phrase: str) -> str:
    lower = phrase.lower()
    is_vowel = lower.startswith((*"aeiou8", "hour", "honest")) and not lower.startswith(
        ("uni", "us", "ut", "eu", "one")
    )
    return "an" if is_vowel else "a"


class Things:
    """Reads a caption from left to right, so that "the bottle" and "it" can mean the wine bottle before them."""

    def __init__(self, tokens: list[Token]) -> None:
        self._meant: dict[int, Thing] = {}
        self._topics: list[Thing] = []  # what a pronoun may mean, likeliest last
        for token in tokens:
            if token.lower_ in PRONOUNS and token.dep_ not in ("det", "amod", "nummod", "predet"):
                self._read_pronoun(token)
            elif ends_name(token):
                self._read_noun(token)

    def __getitem__(self, token: Token) -> Thing | None:
        if inner := amount_of(token):
            return self[inner]
        if token.lower_ in _RELATIVE and (clause := first_of_list(token.head)).dep_ == "relcl":
            return self[clause.head]
        return self._meant.get(token.i)

    def _read_noun(self, noun: Token) -> None:
        name = noun.doc[first_word(noun).i : noun.i + 1].text
        name = name if noun.pos_ == "PROPN" and not noun.is_sent_start else name.lower()
        if any(child.lower_ == "the" for child in noun.children):
            earlier = (thing.name for thing in reversed(self._meant.values()) if thing.name.endswith(f" {name}"))
            name = next(earlier, name)
        is_plural = noun.tag_ in ("NNS", "NNPS") or (noun.pos_ == "PROPN" and looks_plural(noun.lower_))
        is_plural &= not any(child.lower_ in ("a", "an") for child in children(noun, "det")) or name.endswith("s")
        self._meant[noun.i] = thing = Thing(name, is_plural, noun.i)
        if (is_concrete(noun) or noun.lower_ in ("items", "objects")) and noun.dep_ != "poss":
            opens_topic = not self._topics or self._topics[-1].mention < noun.sent.start
            is_topic = noun.dep_ in SUBJECTS or bool(children(noun.head, "expl")) or opens_topic
            self._topics.insert(len(self._topics) - (not is_topic), thing)

    def _read_pronoun(self, pronoun: Token) -> None:
        word, topics = pronoun.lower_, list(reversed(self._topics))
        if pronoun.dep_ == "pobj":  # "a table with a cup on it"
            topics = [thing for thing in topics if thing.mention != pronoun.head.head.i]
        people = [thing for thing in topics if thing.class_name == "person"]
        if word in _PERSONAL:
            animals = [thing for thing in topics if thing.class_name in ANIMALS]
            fitting = [thing for thing in people + animals if not thing.is_plural] or [
                Thing("person", False, pronoun.i)
            ]
        elif word in _PLURAL:  # "they" may be one person
            fitting = [thing for thing in topics if thing.is_plural or (thing in people and word.startswith("the"))]
        else:
            fitting = [thing for thing in topics if not thing.is_plural and thing not in people]
        if fitting:
            self._meant[pronoun.i] = fitting[0]
