"""Questions about a word's place in its sentence."""

from collections.abc import Iterator

lazy from spacy.tokens import Token

from trl_vlm_halluc.claims.grammar import words
from trl_vlm_halluc.objects import load_vocabulary

SUBJECTS = ("nsubj", "nsubjpass")


def children(token: Token, *roles: str) -> list[Token]:
    return [child for child in token.children if child.dep_ in roles]


def lemma(token: Token) -> str:
    return token.lemma_.lower()


def first_of_list(token: Token) -> Token:
    """The item that holds a list's place in the tree."""
    while token.dep_ == "conj":
        token = token.head
    return token


def with_list(token: Token) -> Iterator[Token]:
    yield token
    for item in children(token, "conj"):
        yield from with_list(item)


def is_noun(token: Token) -> bool:
    return token.pos_ in ("NOUN", "PROPN") and token.text[0].isalpha()


def is_concrete(token: Token) -> bool:
    """Whether a noun names something that can be seen. Any noun does, unless it is known not to."""
    word = lemma(token)
    if (
        not is_noun(token)
        or word in words.PICTURE
        or word in words.COLOURS - {"orange", "olive", "peach", "lime", "cream"}
    ):
        return False
    if word in words.ALSO_THINGS:  # "looks at the camera" and "in the frame" are about the picture
        return not any(child.lower_ == "the" for child in token.children) or bool(children(token, "compound"))
    if token.lower_ in words.DEEDS:
        return False
    if word in words.NOT_ABSTRACT:
        return True
    if word in words.ASPECTS or word in words.REGIONS:  # but "traffic light" and "tank top" are things
        return word in ("light", "top", "shade") and (
            first_word(token) != token or token.tag_ == "NNS" or _is_one(token)
        )
    if word in words.MATERIALS:
        return _is_one(token)
    return not (
        word in words.ABSTRACT
        or word in words.EVENTS
        or word in words.TIMES
        or word.endswith(words.ABSTRACT_ENDINGS)
        or amount_of(token)
    )


def _is_one(noun: Token) -> bool:
    return any(own.lower_ in ("a", "an") for own in noun.children)


def of_phrase(token: Token) -> Token | None:
    """ "Dogs" in "a pair of dogs"."""
    return next((noun for of in children(token, "prep") if of.lower_ == "of" for noun in objects_of(of)), None)


def amount_of(token: Token) -> Token | None:
    return of_phrase(token) if lemma(token) in words.AMOUNTS or token.pos_ in ("NUM", "PRON", "DET", "ADJ") else None


def objects_of(word: Token) -> list[Token]:
    """What a verb or a preposition takes, seen through "what appears to be"."""
    taken = children(word, "pobj", "dobj", "attr")
    for clause in children(word, "pcomp", "ccomp"):
        if any(child.lower_ == "what" for child in clause.children):
            inner = [clause, *children(clause, "xcomp", "prep")]
            taken += [noun for verb in inner for noun in children(verb, "attr", "oprd", "pobj")]
    return [item for first in taken for item in with_list(first)]


def subjects_of(verb: Token) -> list[Token]:
    """Who does it, also where the verb shares its subject or describes a noun."""
    if children(verb, "expl"):
        return objects_of(verb)
    if own := children(verb, *SUBJECTS):
        if own[0].lower_ == "what" and verb.dep_ != "ROOT":
            return []
        return list(with_list(own[0]))
    if verb.dep_ in ("acl", "relcl", "amod") or (verb.dep_ != "ROOT" and is_noun(verb.head)):
        return [verb.head]
    if verb.dep_ == "ROOT":
        return []
    subjects = subjects_of(verb.head)
    return objects_of(verb.head)[:1] if subjects and lemma(subjects[0]) in words.PICTURE else subjects


def whole_word(token: Token) -> tuple[Token, Token]:
    """The ends of a hyphenated word, which the tokeniser splits."""
    first = last = token
    while first.i > 1 and first.nbor(-1).text == "-" and not first.nbor(-1).whitespace_:
        first = first.nbor(-2)
    while last.i + 2 < len(token.doc) and last.nbor().text == "-" and not last.whitespace_:
        last = last.nbor(2)
    return first, last


def whole_colour(token: Token) -> tuple[Token, Token]:
    """The ends of "dark blue" and of "black and white". Of a zebra, neither colour is true alone."""

    def end(step: int) -> Token:
        found, index = token, token.i + step
        while token.sent.start <= index < token.sent.end:
            word = token.doc[index]
            if word.lower_ in words.COLOURS or (step < 0 and word.lower_ in words.SHADES and index + 1 == found.i):
                found = word
            elif word.lower_ not in (",", "and", "or", "-", *words.SHADES):
                break
            index += step
        return found

    return end(-1), end(1)


def first_word(noun: Token) -> Token:
    """Where a compound name starts. A colour or a material before it is a claim of its own.

    Word order decides this and `modifiers`, since the parser often hangs such words on the wrong noun.
    """
    first = whole_word(noun)[0]
    while first.i > noun.sent.start:
        before = first.nbor(-1)
        is_term = load_vocabulary().canonical(noun.doc[before.i : noun.i + 1].text) is not None  # "hot dog"
        is_part = is_noun(before) and before.dep_ == "compound" and whole_word(before)[0] == before
        if not is_term and (not is_part or before.lower_ in words.COLOURS | words.STUFFS):
            break
        first = before
    return first


def ends_name(token: Token) -> bool:
    """Whether it is the noun of its phrase. In "a street scene" both are, since a scene is no thing."""
    if not is_noun(token) or whole_word(token)[1] != token:
        return False
    if token.i + 1 == token.sent.end or not is_noun(after := token.nbor()):
        return token.dep_ != "amod" or token.head.i < token.i
    return token.dep_ not in ("compound", "amod", "nmod") or (
        is_concrete(token) and lemma(after) in words.VAGUE and not is_concrete(after)
    )


def modifiers(noun: Token) -> list[tuple[Token, Token]]:
    """The ends of each adjective or number before a noun."""
    found: list[tuple[Token, Token]] = []
    last = first_word(noun)
    while last.i > noun.sent.start:
        last = last.nbor(-1)
        if last.lower_ in (",", "and", "or") or (last.pos_ == "ADV" and found):
            if not found:
                break
            continue
        first = whole_word(last)[0]
        is_attributive = (
            last.dep_ in ("amod", "nummod", "nmod", "compound", "conj") and first_of_list(last).head.i > last.i
        )
        is_adjective = last.pos_ in ("ADJ", "NUM") or last.lower_ in words.COLOURS or first != last
        is_listed = last.nbor().lower_ in (",", "and", "or")
        if not (is_attributive and (is_adjective or not is_listed or last.pos_ == "VERB")) and (
            is_listed or not is_adjective
        ):
            break
        if last.lower_ in words.COLOURS:
            first = min(first, whole_colour(last)[0], key=lambda own: own.i)
        found.append((first, last))
        last = first
    return found[::-1]


def is_definite(noun: Token) -> bool:
    return any(own.lower_ in ("the", "this", "these", "those") or own.dep_ == "poss" for own in noun.children)
