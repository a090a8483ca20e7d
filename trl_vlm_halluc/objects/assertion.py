"""Find the words that a text names without saying that they are there: negated, compared with, or quoted."""

import re

from .english import (
    ADJECTIVES,
    AUXILIARIES,
    DETERMINERS,
    FUNCTION_WORDS,
    POSSESSIVES,
    PREPOSITIONS,
    looks_plural,
    word_set,
)
from .layout import denied_by_layout
from .tokens import Tokens

_NOUN_NEGATIONS = word_set("no without neither nor zero lack lacks lacking minus")
_VERB_NEGATIONS = word_set("not never cannot can't isn't aren't wasn't weren't don't doesn't didn't hasn't haven't") | {
    "won't"
}
_NEGATIONS_BEFORE_OF = word_set("absence devoid free empty clear void instead")
_LIKENESSES_BEFORE_OF = word_set("shape size form statue statues sculpture sculptures figurine reminiscent")
_RESEMBLING = word_set("resemble resembles resembling resembled mimics mimicking unlike")
# "A bench for visitors to rest on" shows no visitor.
_INVITING = word_set("for inviting invites allowing allows encouraging")
_ANYONE = word_set("""
    people someone individuals visitors guests customers tourists pedestrians passersby passengers commuters travelers
    travellers shoppers diners patrons buyers residents patients spectators drivers motorists cyclists students family
    families friends children kids adults riders skiers surfers
""")
_CUES = (
    _NOUN_NEGATIONS | _VERB_NEGATIONS | _NEGATIONS_BEFORE_OF | _LIKENESSES_BEFORE_OF | _RESEMBLING | _INVITING
    | word_set("rather like as absent missing nowhere")
)  # fmt: skip

# "no doubt a dog", "no fewer than six cars", "not only cats": nothing is denied.
_NO_DENIAL = word_set("doubt wonder longer matter fewer less more only just merely many much all far shortage ordinary")
# Negating these verbs denies their object. Negating others ("not watching a dog") leaves it open.
_HAVING = word_set("""
    be been being seem appear to have has having see seen spot find detect contain contains include show depict feature
    wear wearing hold holding carry carrying use using ride riding even currently actually really clearly visibly yet
    think believe there is are
""")
_EVIDENCE = word_set("sign signs trace traces evidence indication indications presence sight mention kind type pair")
_SEEN = word_set("visible present seen shown pictured depicted found spotted there")
_LISTING = word_set("or nor and /")
_INDEFINITE = word_set("a an any one single")
_LOOKING = word_set("look looks looking looked seem seems appears")
_NOUNS_IN_ING = word_set("dining parking living building ceiling clothing flying drinking duckling gosling sailing")
# Whoever says that one of these "looks like a dog" is hedging, not comparing.
_UNIDENTIFIED = word_set("what it this there something . image scene photo picture object item animal device vehicle")
_IN_THE_PICTURE = [["in", "the", noun] for noun in ("image", "picture", "photo", "scene", "frame")]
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
            if index in hidden:  # its scope has been read, and a looping caption stays linear
                continue
            start = _start_of_denial(tokens, index)
            if start is not None:
                is_existential = words[index] == "no" and words[index - 1] not in ("with", "has", "having", "wearing")
                hidden.update(range(start, _end_of_list(words, start, is_existential)))
            elif (start := _start_of_likeness(words, index)) is not None:
                hidden.update(range(start, _end_of_phrase(words, start)))
            elif words[index] in _INVITING and words[index + 1] in _ANYONE:
                hidden.update(range(index + 1, _end_of_list(words, index + 1, False)))
            hidden.update(_absent_subject(words, index))
    if '"' in tokens.text:
        for match in _INSCRIPTION.finditer(tokens.text):
            hidden.update(range(*map(tokens.index_at, match.span(1))))
    for span in denied_by_layout(tokens.text):
        hidden.update(range(*map(tokens.index_at, span)))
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
        while words[start] in _HAVING and (words[start] not in ("is", "are") or words[start - 1] == "there"):
            start += 1
        return start if start > index + 1 or words[start] in _INDEFINITE or looks_plural(words[start]) else None
    if (cue in _NEGATIONS_BEFORE_OF and words[start] == "of") or (cue, words[start]) == ("rather", "than"):
        return start + 1
    return start if cue == "missing" and words[start] in _INDEFINITE else None


def _start_of_likeness(words: list[str], index: int) -> int | None:
    cue, before, after = words[index], words[index - 1], words[index + 1]
    if cue in _RESEMBLING:
        return None if cue != "unlike" and _is_hedge(words, index) else index + 1
    if cue in _LIKENESSES_BEFORE_OF and after == "of":
        return index + 2
    if cue == "as":
        is_simile = (
            "dressed" in (before, words[index - 2])
            or before == "disguised"
            or (
                words[index - 2] == "as"
                and (before in ADJECTIVES or before in ("fast", "high", "wide", "heavy", "quiet"))
            )
        )
        return index + 1 if is_simile else None
    if cue != "like":
        return None
    if before in _LOOKING:
        return None if _is_hedge(words, index - 1) else index + 1
    gives_examples = before == "," or (looks_plural(before) and _is_noun_at(words, index - 1))
    if before == "shaped" or (after in ("a", "an") and not gives_examples):
        return index + 1
    return None


def _is_hedge(words: list[str], verb: int) -> bool:
    return words[verb - 1 - (words[verb - 1] in ("that", "which"))] in _UNIDENTIFIED


def _is_noun_at(words: list[str], index: int) -> bool:
    """In "a kite soars like a bird" the word in "s" has a singular subject before it, so it is a verb."""
    if words[index - 1] in ("he", "she", "it"):
        return False
    return not {words[index - 2], words[index - 3]} & {"a", "an", "the"} or words[index - 1] in FUNCTION_WORDS


def _end_of_phrase(words: list[str], start: int, with_participle: bool = False) -> int:
    """The end of one indefinite noun phrase. "The" and "his" presuppose their noun, so they end it at once.

    `with_participle` takes in what the noun is doing, as in "there are no people riding bikes".
    """
    first = start
    while words[first] in _INDEFINITE:
        first += 1
    index = first
    while True:
        word = words[index]
        is_participle = word.endswith("ing") and word not in _NOUNS_IN_ING
        if word == "of" and words[index - 1] in _EVIDENCE:
            return _end_of_phrase(words, index + 1, with_participle)
        if word in FUNCTION_WORDS:
            return index
        if index > first and (not with_participle if is_participle else looks_plural(words[index - 1])):
            return index
        index += 1


def _end_of_list(words: list[str], start: int, with_participle: bool) -> int:
    """The end of "people, cars or any buses". A comma continues the list only if the list is then closed."""
    end = index = _end_of_phrase(words, start, with_participle)
    while index > start:
        index += words[index] in _SEEN
        index += words[index] == "," and words[index + 1] in (*_LISTING, "such")
        link = words[index]
        if link == "like" or (link == "as" and words[index - 1] == "such"):
            link = "or"
        elif link == "such":
            index, link = index + 1, "or"
        if link not in _LISTING and link != ",":
            break
        start = index + 1
        opener = words[start]
        if link in ("and", ",") and opener.endswith("ing") and opener not in _NOUNS_IN_ING:
            break
        if link == "and" and opener in DETERMINERS and opener != "any":
            break
        index = _end_of_phrase(words, start, with_participle)
        if link == "and" and _opens_clause(words, index):
            break
        if link != "," or (index - start == 1 and words[index] in (".", "\n")):
            end = index
    return end


def _opens_clause(words: list[str], stop: int) -> bool:
    """Whether a verb follows the last noun, which then is a new subject: "no cars and people walk freely"."""
    is_verb = words[stop] in AUXILIARIES or words[stop] not in FUNCTION_WORDS
    return is_verb and not _SEEN.intersection(words[stop : stop + 3])


def _absent_subject(words: list[str], index: int) -> range:
    """The subject of "... is not visible", "... cannot be seen" and "... are absent"."""
    cue = words[index]
    if cue in _VERB_NEGATIONS or (cue, words[index + 1]) == ("no", "longer"):
        after = index + 1 + (words[index + 1] in ("be", "longer"))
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
