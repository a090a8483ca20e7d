"""Find the words that a text names without saying that they are there: negated, compared with, or quoted."""

import re

from .english import (
    AUXILIARIES,
    DETERMINERS,
    FUNCTION_WORDS,
    POSSESSIVES,
    PREPOSITIONS,
    looks_plural,
    word_set,
)
from .tokens import Tokens

_NOUN_NEGATIONS = word_set("no without neither nor zero lack lacks lacking minus")
_VERB_NEGATIONS = word_set("not never cannot can't isn't aren't wasn't weren't don't doesn't didn't hasn't haven't")
_NEGATIONS_BEFORE_OF = word_set("absence devoid free empty clear void instead")
_LIKENESSES_BEFORE_OF = word_set("shape shapes size form statue statues sculpture sculptures figurine reminiscent")
_RESEMBLING = word_set("resemble resembles resembling resembled mimics mimicking unlike")
_CUES = (
    _NOUN_NEGATIONS | _VERB_NEGATIONS | _NEGATIONS_BEFORE_OF | _LIKENESSES_BEFORE_OF | _RESEMBLING
    | word_set("rather like dressed disguised as absent missing nowhere")
)  # fmt: skip

# "no doubt a dog", "no fewer than six cars", "not only cats": nothing is denied.
_NO_DENIAL = word_set("doubt wonder longer matter fewer less more only just merely many much all far shortage ordinary")
# Negating these verbs denies their object. Negating others ("not watching a dog") leaves it open.
_HAVING = word_set("""
    be been being seem appear to have has having see seen spot find detect contain contains include show depict feature
    wear wearing hold holding carry carrying use using ride riding even currently actually really clearly visibly yet
""")
_EVIDENCE = word_set("sign signs trace traces evidence indication indications presence sight mention kind type pair")
_SEEN = word_set("visible present seen shown pictured depicted found spotted there")
_LISTING = word_set("or nor and /")
_INDEFINITE = word_set("a an any one single")
_LOOKING = word_set("look looks looking looked seem seems appears")
_INSCRIPTION = re.compile(
    r"\b(?:reads?|reading|says?|saying|words?|text|phrase|titled|labell?ed|named|called|written|spells?)"
    r'[:, ]{1,3}"([^"\n]{1,200})"'
)


def unasserted(tokens: Tokens, present: set[str]) -> set[int]:
    """The indices of the words that are not said to be in the picture. `present` is the set of all the words."""
    words = tokens.words
    hidden: set[int] = set()
    if not _CUES.isdisjoint(present):
        for index in [index for index, word in enumerate(words) if word in _CUES]:
            start = _start_of_denial(tokens, index)
            if start is not None:
                hidden.update(range(start, _end_of_list(words, start)))
            elif (start := _start_of_likeness(words, index)) is not None:
                hidden.update(range(start, _end_of_phrase(words, start)))
            hidden.update(_absent_subject(words, index))
    if '"' in tokens.text:
        for match in _INSCRIPTION.finditer(tokens.text):
            hidden.update(range(*map(tokens.index_at, match.span(1))))
    return hidden


def _start_of_denial(tokens: Tokens, index: int) -> int | None:
    words = tokens.words
    cue, start = words[index], index + 1
    if words[start] in _NO_DENIAL or (cue == "without" and words[start + 1] == "doubt"):
        return None
    if cue in _NOUN_NEGATIONS:
        if cue == "no" and (words[start] == "one" or tokens.gaps[start] == "-"):
            return None
        if cue == "without" and words[start].endswith("ing") and words[start] not in _HAVING:
            return None
        return start + (words[start] in POSSESSIVES or words[start] in _HAVING or words[start] == "of")
    if cue in _VERB_NEGATIONS:
        while words[start] in _HAVING:
            start += 1
        return start if start > index + 1 or words[start] in _INDEFINITE or looks_plural(words[start]) else None
    if (cue in _NEGATIONS_BEFORE_OF and words[start] == "of") or (cue, words[start]) == ("rather", "than"):
        return start + 1
    return start if cue == "missing" and words[start] in _INDEFINITE else None


def _start_of_likeness(words: list[str], index: int) -> int | None:
    cue, before, after = words[index], words[index - 1], words[index + 1]
    if cue in _RESEMBLING:
        return None if before == "what" else index + 1
    if cue in _LIKENESSES_BEFORE_OF and after == "of":
        return index + 2
    if cue == "as":
        is_simile = before in ("dressed", "disguised", "up") or (
            words[index - 2] == "as" and before not in ("well", "soon", "long", "far", "many")
        )
        return index + 1 if is_simile else None
    if cue != "like":
        return None
    if before in _LOOKING:  # "it looks like a dog" is a hedge; "the cloud looks like a dog" is a likeness
        return None if words[index - 2] in ("what", "it", "this", "there", "something", ".") else index + 1
    gives_examples = before == "," or (looks_plural(before) and words[index - 2] not in ("he", "she", "it"))
    if before == "shaped" or (after in ("a", "an") and not (gives_examples and _is_noun_at(words, index - 1))):
        return index + 1
    return None


def _is_noun_at(words: list[str], index: int) -> bool:
    """In "a kite soars like a bird" the word in "s" has a singular subject before it, so it is a verb."""
    return not {words[index - 2], words[index - 3]} & {"a", "an", "the"} or words[index - 1] in FUNCTION_WORDS


def _end_of_phrase(words: list[str], start: int) -> int:
    """The end of one indefinite noun phrase. "The" and "his" presuppose their noun, so they end it at once."""
    index = start
    while words[index] in _INDEFINITE:
        index += 1
    while True:
        word = words[index]
        if word == "of" and words[index - 1] in _EVIDENCE:
            index += 1 + (words[index + 1] in _INDEFINITE)
        elif word in FUNCTION_WORDS:
            return index
        else:
            index += 1


def _end_of_list(words: list[str], start: int) -> int:
    """The end of "people, cars or any buses". A comma continues the list only if the list is then closed."""
    end = index = _end_of_phrase(words, start)
    while index > start:
        index += words[index] == "," and words[index + 1] in (*_LISTING, "such")
        link = words[index]
        if (link, words[index + 1]) == ("such", "as") or (words[index - 1], link) == ("such", "as"):
            index += link == "such"
            link = "or"
        elif link == "like":
            link = "or"
        if link not in _LISTING and link != ",":
            break
        start = index + 1
        if link in ("and", ",") and words[start] in DETERMINERS and words[start] != "any":
            break
        index = _end_of_phrase(words, start)
        if link == "and" and _opens_clause(words, start, index):
            break
        if link != "," or (index - start == 1 and words[index] in (".", "\n")):
            end = index
    return end


def _opens_clause(words: list[str], start: int, stop: int) -> bool:
    """In "no cars and people walk freely" a new subject follows "and"."""
    if words[stop] in AUXILIARIES:
        return not _SEEN.intersection(words[stop : stop + 3])
    return any(looks_plural(words[index]) and words[index + 1] not in _SEEN for index in range(start, stop - 1))


def _absent_subject(words: list[str], index: int) -> range:
    """The subject of "... is not visible", "... cannot be seen" and "... are absent"."""
    cue = words[index]
    if cue in _VERB_NEGATIONS:
        after = index + 1 + (words[index + 1] == "be")
        if words[after] not in _SEEN and words[after : after + 3] not in _IN_THE_PICTURE:
            return range(0)
    elif cue not in ("absent", "missing", "nowhere") or words[index + 1] in DETERMINERS:
        return range(0)
    stop = index
    while words[stop - 1] in AUXILIARIES:
        stop -= 1
    if stop == index and cue not in AUXILIARIES:
        return range(0)
    start = stop
    while words[start - 1] not in FUNCTION_WORDS or words[start - 1] in ("or", "and"):
        start -= 1
        if words[start] == "and" and not looks_plural(words[stop - 1]):
            break
    opener = words[start - 1 - (words[start - 1] in DETERMINERS)]
    # In "the face of the man is not visible" the man is not the subject.
    return range(0) if opener in PREPOSITIONS else range(start, stop)


_IN_THE_PICTURE = [["in", "the", noun] for noun in ("image", "picture", "photo", "scene", "frame")]
