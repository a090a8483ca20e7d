"""One caption, as the rules for nouns and for predicates see it."""

from collections.abc import Iterable, Sequence

lazy from spacy.tokens import Token

from trl_vlm_halluc.claims.claim import Claim, Kind
from trl_vlm_halluc.claims.grammar import words
from trl_vlm_halluc.claims.grammar.parsing import Parse
from trl_vlm_halluc.claims.grammar.things import Thing, Things
from trl_vlm_halluc.claims.grammar.tree import (
    children,
    first_of_list,
    first_word,
    is_concrete,
    is_definite,
    is_noun,
    lemma,
    of_phrase,
    subjects_of,
)
from trl_vlm_halluc.objects.assertion import unasserted
from trl_vlm_halluc.objects.tokens import Tokens

_PLACES = words.REGIONS | words.SETTINGS | words.AMOUNTS | words.STATES


class Reading:
    def __init__(self, parsed: Parse) -> None:
        self.parsed, self.doc = parsed, parsed.doc
        self.silent = _not_asserted(parsed).union(*parsed.quotations)
        self.tokens = [token for token in self.doc if token.i not in self.silent]
        self.meant = Things(self.tokens)

    def claim(self, first: Token, last: Token, kind: Kind, statement: str, thing: Thing, anchor: Token) -> Claim:
        start, end = self.parsed.start(first), self.parsed.end(last)
        return Claim(start, end, kind, statement, thing.name, self.parsed.start(anchor))

    def text(self, first: Token, last: Token) -> str:
        return self.doc[first.i : last.i + 1].text.lower()

    def asserted(self, tokens: Iterable[Token]) -> list[Token]:
        return [token for token in tokens if token.i not in self.silent]

    def things(self, tokens: Iterable[Token]) -> list[Thing]:
        """What these words mean, of that which a detail can be about."""
        meant = (self.meant[token] for token in self.asserted(tokens))
        return list(dict.fromkeys(thing for thing in meant if thing and self.takes_details(thing)))

    def doers(self, subjects: Sequence[Token], verb: Token) -> list[Thing]:
        """Who is doing it. Where the tree names no such thing, it is the last one that was named."""
        things = [thing for thing in self.things(subjects) if lemma(self.doc[thing.mention]) not in words.PICTURE]
        is_stray = verb.dep_ == "acl" and verb.tag_ == "VBG" and lemma(verb) not in words.LIFELESS
        if is_stray and not any(thing.is_alive for thing in things):
            things = [own for own in self.things(self.doc[verb.sent.start : verb.i]) if own.is_alive][:1] or things
        is_vague = verb.tag_ == "VBG" or not subjects or subjects[0].pos_ == "PRON"
        if things or not is_vague or any(own.i in self.silent for own in subjects):
            return things
        return list(filter(None, [self._latest(verb)]))

    def _latest(self, word: Token) -> Thing | None:
        """The first thing of this sentence, or of the one before."""
        start = word.sent.start
        before = self.doc[start - 1].sent if start else ()
        return next(filter(self.is_concrete, self.things([*self.doc[start : word.i], *before])), None)

    def takes_details(self, thing: Thing) -> bool:
        """Things do, and so does the picture itself: "the photo is black and white", "a blurred background"."""
        return self.is_concrete(thing) or lemma(self.doc[thing.mention]) in words.PICTURE | words.SETTINGS

    def is_concrete(self, thing: Thing) -> bool:
        return is_concrete(noun := self.doc[thing.mention]) or not is_noun(noun)

    def holder(self, word: Token) -> Thing | None:
        """The nearest thing above a word in the tree, which is what it most likely describes."""
        above = (self.things([own] if is_noun(own) else subjects_of(own)) for own in first_of_list(word).ancestors)
        return next((thing for things in above for thing in things if self.is_concrete(thing)), self._latest(word))

    def kind_of(self, first: Token, last: Token) -> Kind:
        """Of the claim that these adjectives make."""
        own = {token.lower_ for token in self.doc[first.i : last.i + 1]}
        return Kind.COLOUR if own & words.COLOURS else Kind.POSITION if own & words.WHEREABOUTS else Kind.ATTRIBUTE

    def noun_phrase(self, noun: Token, abstract: bool = True) -> tuple[str, Token] | None:
        """The noun as a statement names it, and its last word. Adjectives that are claims of their own are left out."""
        if noun.lower_ == "other" and noun.i and noun.nbor(-1).lower_ == "each":
            return "each other", noun
        if not (thing := self.meant[noun]):
            return (noun.lower_, noun) if noun.lower_ in words.COLOURS else None
        named = self.doc[thing.mention]
        if self.is_concrete(thing):
            last = self.doc[max(noun.i, named.i)]
            if (opener := next(noun.lefts, noun)) != noun and opener.lower_ in ("his", "her", "their", "its", "both"):
                side = [own.lower_ for own in noun.lefts if own.lower_ in ("left", "right")]
                return " ".join([opener.lower_, *side, thing.name]), last
            return f"the {thing.name}" if is_definite(noun) or not is_noun(noun) else thing.some(), last
        word = lemma(named)
        if word in words.PICTURE or not (abstract or word in _PLACES):
            return None
        text = self.text(self.doc[min(next(named.lefts, named).i, first_word(named).i)], named)
        if word in words.REGIONS and (whole := of_phrase(named)):
            if lemma(whole) in words.PICTURE | {"frame"}:
                return f"{text} of the image", whole
            if inner := self.noun_phrase(whole):
                return f"{text} of {inner[0]}", inner[1]
        return text, named


def _not_asserted(parsed: Parse) -> set[int]:
    """The tokens of what is denied, compared with, supposed or asked, by the vocabulary's rules and by the tree."""
    tokens = Tokens(parsed.text)
    spans = (tokens.span(index, index + 1) for index in unasserted(tokens, set(tokens.words)))
    characters = {offset for span in spans for offset in range(*span)}
    silent = {token.i for token in parsed.doc if parsed.start(token) in characters}
    for token in parsed.doc:
        if token.dep_ == "neg" and parsed.doc[token.i + 1 : token.i + 2].text not in ("only", "just"):
            silent.add(token.head.i)
            for denied in children(token.head, "acomp", "prep", "xcomp", "advmod", "agent"):
                silent |= {denied.i, *(own.i for own in children(denied, "conj", "prep", "acomp"))}
        is_aside = token.dep_ in ("advcl", "acl", "relcl")
        is_purpose = is_aside and token.tag_ == "VB" and any(own.tag_ == "TO" for own in token.lefts)
        is_supposed = any(own.lower_ in ("if", "whether") for own in children(token, "mark"))
        if is_purpose or is_supposed or (is_aside and lemma(token) in words.EFFECTS):
            # "The" presupposes its noun, even in "to protect the red car".
            given = (
                range(own.left_edge.i, own.i + 1) for own in token.subtree if is_definite(own) and is_concrete(own)
            )
            silent |= {own.i for own in token.subtree}.difference(*given)
        if token.text == "?":
            silent.update(own.i for own in token.sent)
    return silent
