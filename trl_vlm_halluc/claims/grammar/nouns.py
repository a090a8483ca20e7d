"""The claims of a noun and of the words before it: "two red buses"."""

from collections import Counter
from collections.abc import Iterator

lazy from spacy.tokens import Token

from trl_vlm_halluc.claims.claim import Claim, Kind
from trl_vlm_halluc.claims.grammar import words
from trl_vlm_halluc.claims.grammar.reading import Reading
from trl_vlm_halluc.claims.grammar.things import PRONOUNS, Thing
from trl_vlm_halluc.claims.grammar.tree import (
    amount_of,
    children,
    first_of_list,
    first_word,
    is_concrete,
    is_definite,
    is_noun,
    lemma,
    modifiers,
    subjects_of,
)


def noun_claims(reading: Reading) -> Iterator[Claim]:
    named = [(token, thing) for token in reading.tokens if (thing := reading.meant[token])]
    introduced = Counter(thing.name for token, thing in named if thing.mention == token.i and not is_definite(token))
    for noun, thing in named:
        if not is_noun(noun) or noun.lower_ in PRONOUNS:
            if thing.mention == noun.i:  # "she", with nobody before her
                yield reading.claim(noun, noun, Kind.OBJECT, "There is a person.", thing, noun)
            continue
        if amount_of(noun):
            if not reading.is_concrete(thing):
                continue
            if lemma(noun) in words.TELLING_AMOUNTS:
                yield reading.claim(noun, noun, Kind.COUNT, f"There is a {lemma(noun)} of {thing.name}.", thing, noun)
            thing = Thing(f"{noun.lower_} of {thing.name}", noun.tag_ == "NNS", thing.mention)
        elif is_concrete(noun) and introduced[thing.name] > 1 and _is_another(noun):
            second = Thing(f"second {thing.name}", False, noun.i)
            yield reading.claim(
                first_word(noun), noun, Kind.OBJECT, f"There is more than one {thing.name}.", second, noun
            )
        elif claim := _presence(reading, noun, thing):
            yield claim
        for first, last in modifiers(noun):
            if claim := _detail(reading, first, last, noun, thing, is_one_of_several=introduced[thing.name] > 1):
                yield claim


def _is_another(noun: Token) -> bool:
    return noun.tag_ == "NN" and not is_definite(noun) and any(own.lower_ in words.ANOTHER for own in noun.lefts)


def _presence(reading: Reading, noun: Token, thing: Thing) -> Claim | None:
    word, first = lemma(noun), first_word(noun)
    if is_concrete(noun):
        return reading.claim(first, noun, Kind.OBJECT, f"There {thing.be} {thing.some()}.", thing, noun)
    if word in words.EVENTS and (first != noun or word not in ("game", "match")):
        return reading.claim(first, noun, Kind.ACTION, f"There is {thing.some()} going on.", thing, noun)
    if word in words.TIMES:
        return reading.claim(first, noun, Kind.ATTRIBUTE, f"It is {thing.name}.", thing, noun)
    if (
        word in ("area", "surface", "space", "object", "item", "element")
        and first == noun
        and (adjectives := modifiers(noun))
    ):
        first, last = adjectives[-1]
        if last.lower_ not in words.NOT_VISIBLE | words.QUANTITIES:
            statement = f"There {thing.be} {thing.some(reading.text(first, last))}."
            return reading.claim(first, noun, Kind.OBJECT, statement, thing, noun)
    return None


def _detail(
    reading: Reading, first: Token, last: Token, noun: Token, thing: Thing, is_one_of_several: bool
) -> Claim | None:
    """What the adjective or number from `first` to `last` says."""
    text, end = reading.text(first, last), noun if last.i + 1 == first_word(noun).i else last
    is_number = first == last and last.pos_ == "NUM"
    if text in words.QUANTITIES or (is_number and (thing.is_plural or text == "one")):
        if not reading.is_concrete(thing) or text == "one":  # "one dog" is often just the first of them
            return None
        amount = f"are {text.replace('few', 'a few')}" if thing.is_plural else "is only one"
        return reading.claim(first, end, Kind.COUNT, f"There {amount} {thing.name}.", thing, last)
    word = lemma(noun)
    if text in words.NOT_VISIBLE or (word in words.REGIONS and text in words.REGIONS):
        return None
    kind = Kind.COLOUR if word in words.COLOUR_ASPECTS else reading.kind_of(first, last)
    if not reading.takes_details(thing) and word not in words.ASPECTS | words.MATERIALS | words.REGIONS:
        return None
    if owner := _owner(reading, noun):
        statement = f"The {owner.name} {owner.have} {thing.some(text)}."
    elif is_one_of_several or is_number or not reading.takes_details(thing) or (is_noun(last) and kind != Kind.COLOUR):
        statement = f"There {thing.be} {thing.some(text)}."  # "the car" could be any of them
    else:
        statement = f"The {thing.name} {thing.be} {text}."
    return reading.claim(first, end, kind, statement, thing, last)


def _owner(reading: Reading, noun: Token) -> Thing | None:
    """The bus in "the bus has a red roof", in "its red roof" and in "a bus with a round shape"."""
    place, owners = first_of_list(noun), children(noun, "poss")
    if place.dep_ == "dobj" and lemma(place.head) in ("have", "feature"):
        owners = subjects_of(place.head)
    elif lemma(noun) in (words.ASPECTS | words.REGIONS) - words.SETTINGS and not is_concrete(noun) and not owners:
        return reading.holder(noun)
    return next(filter(reading.is_concrete, reading.things(owners)), None)
