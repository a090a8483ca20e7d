"""The claims of verbs, of adjectives after them, and of prepositions: "is red", "holds a cup", "on the table"."""

from collections.abc import Iterator, Sequence

lazy from spacy.tokens import Token

from trl_vlm_halluc.claims.claim import Claim, Kind
from trl_vlm_halluc.claims.grammar import words
from trl_vlm_halluc.claims.grammar.reading import Reading
from trl_vlm_halluc.claims.grammar.things import Thing
from trl_vlm_halluc.claims.grammar.tree import (
    children,
    first_of_list,
    first_word,
    is_concrete,
    is_noun,
    lemma,
    objects_of,
    of_phrase,
    subjects_of,
    whole_colour,
    whole_word,
    with_list,
)
from trl_vlm_halluc.objects.english import plurals


def predicate_claims(reading: Reading) -> Iterator[Claim]:
    for token in reading.tokens:
        role = first_of_list(token).dep_
        if token.pos_ in ("VERB", "AUX") and token.dep_ not in ("amod", "aux", "auxpass", "compound", "prep"):
            yield from _complements(reading, token)
            yield from _verb(reading, token)
        elif token.dep_ in ("prep", "agent") or (token.dep_ == "conj" and token.pos_ == "ADP"):
            yield from _preposition(reading, token)
        elif token.lower_ in words.WHEREABOUTS and role == "advmod":
            yield from _whereabouts(reading, token)
        elif role == "appos" and is_concrete(token) and first_of_list(token).left_edge.pos_ == "ADV":
            # "A man, probably a teenager"
            others = reading.things([first_of_list(token).head])
            yield from filter(None, (_complement(reading, token, other) for other in others))


def left_over_claims(reading: Reading, found: Sequence[Claim]) -> Iterator[Claim]:
    """Colours, materials and adjectives that stand where no rule looks: "shades of brown", "probably granite"."""
    covered = {offset for claim in found for offset in range(claim.start, claim.end)}
    for token in reading.tokens:
        is_loose = token.pos_ == "ADJ" and first_of_list(token).head.i < token.i
        is_detail = (
            is_loose or token.lower_ in words.DEEDS or token.lower_ in words.COLOURS or token.lower_ in words.MATERIALS
        )
        if is_detail and reading.parsed.start(token) not in covered and (thing := reading.holder(token)):
            if token.lower_ in words.MATERIALS:
                statement = f"The {thing.name} {thing.be} made of {token.lower_}."
                yield reading.claim(token, token, Kind.ATTRIBUTE, statement, thing, token)
            elif token.lower_ in words.DEEDS:
                yield reading.claim(
                    token, token, Kind.ACTION, f"The {thing.name} {thing.be} {token.lower_}.", thing, token
                )
            elif claim := _complement(reading, token, thing):
                yield claim


def _complements(reading: Reading, verb: Token) -> Iterator[Claim]:
    is_linking = lemma(verb) in words.LINKING and not children(verb, "expl")
    firsts = children(verb, "acomp", "oprd", *["attr"] * is_linking)
    for word in reading.asserted(item for first in firsts for item in with_list(first)):
        yield from filter(None, (_complement(reading, word, thing) for thing in reading.things(subjects_of(verb))))


def _complement(reading: Reading, word: Token, thing: Thing) -> Claim | None:
    """The claim of "red" in "the bus is red", and of "a girl" in "the child is a girl"."""
    opening = f"The {thing.name} {thing.be}"
    if is_noun(word) and word.lower_ not in words.COLOURS and (children(word, "det", "poss") or word.tag_ == "NNS"):
        other = reading.meant[word]
        if not other or not is_concrete(word) or thing.name.endswith(other.name):
            return None
        return reading.claim(first_word(word), word, Kind.ATTRIBUTE, f"{opening} {other.some()}.", thing, word)
    is_empty = word.lower_ in words.NOT_VISIBLE | words.NEARNESS | words.QUANTITIES or word.pos_ in ("PRON", "DET")
    if is_empty or _leading_preposition(word) or (word.pos_ in ("VERB", "AUX") and not _is_telling(word)):
        return None
    first, last = whole_word(word)
    if last.lower_ in words.COLOURS:
        first, last = min(first, whole_colour(last)[0], key=lambda own: own.i), whole_colour(last)[1]
    statement = f"{opening} {reading.text(first, last)}."
    return reading.claim(
        first, last, reading.kind_of(first, last), statement, thing, first if first.lower_ in words.COLOURS else word
    )


def _verb(reading: Reading, verb: Token) -> Iterator[Claim]:
    word, taken = lemma(verb), objects_of(verb)
    if not _is_telling(verb) or word in words.HAVING or word in words.READING or _leading_preposition(verb):
        return
    if any(own.tag_ == "TO" for own in verb.lefts) and lemma(verb.head) not in words.LINKING:  # "ready to strike"
        return
    if first_of_list(verb).dep_ == "acomp" or (not taken and children(verb, "xcomp", "ccomp", "acomp", "oprd")):
        return
    # "Turned on" and "standing outside" are one verb.
    after = [own for own in verb.rights if own.dep_ == "prt" or (own.dep_ == "advmod" and own.i == verb.i + 1)]
    after = [own for own in after if own.lower_ not in words.NEARNESS]
    phrase, kind = " ".join(own.lower_ for own in (verb, *after)), _kind_of_verb(verb)
    for thing in reading.doers(subjects_of(verb), verb):
        opening = f"The {thing.name} {_agreeing(verb, phrase, thing)}"
        if not taken or (taken[0].pos_ == "PRON" and not reading.noun_phrase(taken[0])):
            yield reading.claim(verb, (after or [verb])[-1], kind, f"{opening}.", thing, verb)
        for noun in reading.asserted(taken):
            if what := reading.noun_phrase(noun):
                first = first_word(noun) if noun.dep_ == "conj" else verb
                yield reading.claim(first, what[1], kind, f"{opening} {what[0]}.", thing, noun)


def _preposition(reading: Reading, preposition: Token) -> Iterator[Claim]:
    head, first = first_of_list(preposition).head, preposition
    if preposition.i and preposition.nbor(-1).lower_ in words.NEARNESS:
        first = preposition.nbor(-1)
    while head.dep_ != "ROOT" and (head.lower_ in words.NEARNESS or head.pos_ in ("ADV", "ADP")):
        first = head if head.i + 1 == first.i else first  # "next to", "out of"
        head = first_of_list(head).head
    is_told = head.pos_ in ("VERB", "ADJ") and _is_telling(head) and lemma(head) not in words.HAVING
    is_led = is_told and _leading_preposition(head) == preposition
    taken = next(filter(None, map(reading.noun_phrase, children(head, "dobj"))), None) if is_told else None
    is_means = preposition.lower_ == "with" and taken is not None and taken[1].i + 1 == preposition.i
    if not (is_led or is_means or preposition.lower_ in words.PLACING or first != preposition):
        return
    if head.pos_ == "VERB" and lemma(head) in words.INTERPRETING and not is_told:  # "focusing on"
        return
    subjects = [head] if is_noun(head) else subjects_of(head)
    if subjects and lemma(subjects[0]) in words.PICTURE | {"we", "you", "i"}:  # "the image shows a dog on a bed"
        subjects = objects_of(head) or list(filter(None, [of_phrase(head)]))
    for noun in reading.asserted(objects_of(preposition)):
        if not (place := reading.noun_phrase(noun, abstract=is_led)):
            continue
        kind = _kind_of_verb(head, preposition) if is_led or is_means else Kind.POSITION
        if is_led and not is_concrete(noun) and not words.COLOURS.isdisjoint(place[0].split()):
            kind = Kind.COLOUR
        start, anchor = (first_word(noun), noun) if noun.dep_ == "conj" else (head, noun) if is_led else (first, first)
        for thing in reading.doers(subjects, head):
            if thing == reading.meant[noun]:  # a pronoun was misread
                continue
            verb = thing.be
            if is_led or taken or (is_told and lemma(head) in words.STANDALONE):
                verb = _agreeing(head, head.lower_, thing) + (f" {taken[0]}" if taken else "")
            statement = f"The {thing.name} {verb} {reading.text(first, preposition)} {place[0]}."
            yield reading.claim(start, place[1], kind, statement, thing, anchor)


def _whereabouts(reading: Reading, adverb: Token) -> Iterator[Claim]:
    head = first_of_list(adverb).head
    if children(adverb, "prep") or (head.i + 1 == adverb.i and head.pos_ == "VERB" and _is_telling(head)):
        return
    text = "upside down" if adverb.lower_ == "upside" else adverb.lower_
    for thing in reading.things([head] if is_noun(head) else subjects_of(head)):
        yield reading.claim(adverb, adverb, Kind.POSITION, f"The {thing.name} {thing.be} {text}.", thing, adverb)


def _is_telling(verb: Token) -> bool:
    """Whether a verb or an adjective says something that can be seen."""
    word = lemma(verb)
    if word in ("make", "use", "serve", "draw"):  # "made of wood" and "using a laptop", but not "used for storage"
        is_handling = verb.tag_ == "VBG" and any(map(is_concrete, objects_of(verb))) and not children(verb, "ccomp")
        return is_handling or any(own.lower_ in ("of", "from", "on", "with") for own in children(verb, "prep"))
    if word in ("look", "take", "display", "show", "keep", "put") and verb.tag_ != "VBN":
        return not children(verb, "acomp", "oprd") and not any(own.lower_ == "like" for own in verb.children)
    return verb.pos_ != "AUX" and word not in words.SAYING_NOTHING


def _leading_preposition(word: Token) -> Token | None:
    """The preposition without which a word says little: "covered in", "looking at", "full of"."""
    if lemma(word) in words.STANDALONE or word.lower_ in words.NEARNESS or children(word, "dobj", "prt"):
        return None
    following = (own for own in children(word, "prep", "agent") if own.i == word.i + 1 and objects_of(own))
    return next(following, None) if _is_telling(word) else None


def _kind_of_verb(verb: Token, preposition: Token | None = None) -> Kind:
    if verb.tag_ == "VBN" and preposition and preposition.lower_ in words.PLACING - {"in", "from", "by"}:
        return Kind.POSITION
    return Kind.ATTRIBUTE if verb.pos_ == "ADJ" or verb.tag_ == "VBN" or lemma(verb) == "wear" else Kind.ACTION


def _agreeing(verb: Token, phrase: str, thing: Thing) -> str:
    """The verb as it follows "The thing". The tagger takes many a participle for a past tense."""
    if verb.tag_ in ("VBG", "VBN", "JJ") or (verb.tag_ == "VBD" and not children(verb, "dobj")):
        return f"{thing.be} {phrase}"
    return phrase.replace(verb.lower_, lemma(verb) if thing.is_plural else plurals(lemma(verb))[0], 1)
