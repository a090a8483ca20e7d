"""A caption without its false claims. Words are only removed, or made to agree with those that stay."""

import re
from collections.abc import Sequence

lazy from spacy.language import Language
lazy from spacy.tokens import Span, Token

from trl_vlm_halluc.claims.claim import Claim, Kind
from trl_vlm_halluc.claims.grammar import words
from trl_vlm_halluc.claims.grammar.cutting import Cuts
from trl_vlm_halluc.claims.grammar.parsing import Parse, parse
from trl_vlm_halluc.claims.grammar.things import Things, article
from trl_vlm_halluc.claims.grammar.tree import (
    SUBJECTS,
    amount_of,
    children,
    ends_name,
    is_concrete,
    is_definite,
    lemma,
    modifiers,
    whole_colour,
    with_list,
)

_GAP = "\ufdd0"  # a code point that Unicode keeps out of text
_SPACES = r"[^\S\r\n]*"  # no-break ones included
_GAPS = rf"{_GAP}(?:{_SPACES}{_GAP})*"
_HEADING = re.compile(r"\s*#.*|.*:[*_\s]*")


def fix(caption: str, false_claims: Sequence[Claim], pipeline: Language) -> str:
    """Drop each claim's adjective, list item or clause where that is enough, and else its sentence."""
    if not false_claims:
        return caption
    parsed = parse(caption, pipeline)
    cuts, absent = Cuts(Things(list(parsed.doc))), set()
    invented = {claim.subject for claim in false_claims if claim.kind == Kind.OBJECT} - {""}
    for claim in false_claims:
        if claim.kind in (Kind.ACTION, Kind.POSITION) and claim.subject in invented:
            continue  # it goes with its subject, unless a true one shares it: "a cat and a dog are sleeping"
        if (word := _anchor(parsed, claim)) is not None:
            _cut_claim(cuts, parsed, claim.kind, word)
            absent |= {word.i} if claim.kind == Kind.OBJECT else set()
    _cut_pronouns(cuts, parsed, absent)
    _keep_a_subject(cuts, parsed, absent)
    for sentence in parsed.doc.sents:
        if not cuts.gone.isdisjoint(range(sentence.start, sentence.end)):
            _tidy(cuts, parsed, sentence)
    return _written(parsed, cuts)


def _anchor(parsed: Parse, claim: Claim) -> Token | None:
    inside = [token for token in parsed.doc if claim.start < parsed.end(token) and parsed.start(token) < claim.end]
    if claim.anchor is not None:
        return next((token for token in parsed.doc if parsed.start(token) == claim.anchor), None)
    if not inside:
        return None
    # Another extractor gives only the span: "red bus" for the colour, and "bus" for the object.
    root = parsed.doc[inside[0].i : inside[-1].i + 1].root
    adjectives = [last for _, last in modifiers(root) if last in inside and ends_name(root)]
    return adjectives[0] if adjectives and claim.kind != Kind.OBJECT else root


def _cut_claim(cuts: Cuts, parsed: Parse, kind: Kind, word: Token) -> None:
    if quotation := next((own for own in parsed.quotations if word.i in own), None):
        marks = parsed.doc[max(quotation.start - 1, 0) : quotation.stop + 1]
        cuts.gone.update(own.i for own in marks if own.i in quotation or own.is_quote)
        while word.i in quotation and word.head.i in quotation and word.dep_ != "ROOT":
            word = word.head
        names = (word.head, *parsed.doc[max(marks.start - 1, 0) : marks.start + 1])
        cuts.cut(next((own for own in names if lemma(own) in words.WRITING), word))
        return
    if kind == Kind.COUNT and (inner := amount_of(word)):
        cuts.cut_amount(word, inner)
        return
    for noun in filter(ends_name, parsed.doc[word.i + 1 : word.sent.end]) if kind != Kind.OBJECT else ():
        for first, last in modifiers(noun):
            if first.i <= word.i <= last.i:
                cuts.cut_adjective(first, last, noun)
                return
    cuts.cut(word)
    if kind == Kind.COLOUR and word.lower_ in words.COLOURS:  # "black and white" is one claim
        for other in with_list(word):
            if other.i <= whole_colour(word)[1].i:
                cuts.cut(other)


def _cut_pronouns(cuts: Cuts, parsed: Parse, absent: set[int]) -> None:
    """Those that mean a false object, and those that would now seem to mean something else."""
    meanings = [(token, thing) for token in parsed.doc if (thing := cuts.meant[token])]
    pronouns = [(token, thing) for token, thing in meanings if token.pos_ == "PRON" and thing.mention < token.i]
    for pronoun, thing in pronouns:
        if thing.mention in absent:
            cuts.cut(pronoun)
    cuts.close_lists()
    for pronoun, thing in pronouns:
        named = (own for own, other in meanings if own.i < pronoun.i and other.name == thing.name)
        if pronoun.i not in cuts.gone and all(own.i in cuts.gone for own in named):
            cuts.cut(pronoun)
            cuts.close_lists()


def _keep_a_subject(cuts: Cuts, parsed: Parse, absent: set[int]) -> None:
    """Of "A man rides a horse." with no horse, "A man." is a better caption than none."""
    if any(token.is_alpha and token.i not in cuts.gone for token in parsed.doc):
        return
    for noun in children(next(parsed.doc.sents).root, *SUBJECTS):
        phrase = range(noun.left_edge.i, noun.i + 1)
        if is_concrete(noun) and not is_definite(noun) and absent.isdisjoint(phrase):
            cuts.gone -= {index for index in phrase if index == noun.i or parsed.doc[index].dep_ in ("det", "compound")}


def _tidy(cuts: Cuts, parsed: Parse, sentence: Span) -> None:
    """Mend the punctuation, the capital and the articles around the gaps."""
    doc = parsed.doc
    if not any(token.text[0].isalnum() and token.i not in cuts.gone for token in sentence):
        cuts.gone.update(range(sentence.start, sentence.end))
        if sentence[-1].text == ":":  # a heading takes the rest of its line with it
            line = parsed.text[parsed.end(sentence[-1]) :].partition("\n")[0]
            end = parsed.end(sentence[-1]) + len(line)
            cuts.gone.update(token.i for token in doc[sentence.end :] if parsed.start(token) < end)
        return
    cuts.gone -= {token.i for token in sentence[-2:] if token.text in (".", "!")}
    kept: list[Token] = []
    for token in (token for token in sentence if token.i not in cuts.gone):
        follows_gap = token.i - 1 in cuts.gone
        while kept and follows_gap and token.text in ",.;!)" and kept[-1].lower_ in (",", ";", "and", "or", "("):
            cuts.gone.add(kept.pop().i)
        is_unopened = token.text == ")" and not any(own.text == "(" for own in kept)
        if is_unopened or (not kept and token.lower_ in (",", ";", "and", "but", "while")):
            cuts.gone.add(token.i)
            continue
        if kept and follows_gap and kept[-1].lower_ in ("a", "an"):
            form = article(token.text)
            cuts.changed[kept[-1].i] = form.capitalize() if kept[-1].text[0] == "A" else form
        kept.append(token)
    if kept and parsed.text[parsed.start(sentence[0])].isupper():
        word = cuts.changed.get(kept[0].i) or parsed.text[parsed.start(kept[0]) : parsed.end(kept[0])]
        cuts.changed[kept[0].i] = word[0].upper() + word[1:]


def _written(parsed: Parse, cuts: Cuts) -> str:
    characters = list(parsed.text)
    for index in cuts.gone | cuts.changed.keys():
        start, end = parsed.start(parsed.doc[index]), parsed.end(parsed.doc[index])
        characters[start:end] = [_GAP if index in cuts.gone else cuts.changed[index], *[""] * (end - start - 1)]
    lines: list[str] = []
    lost_section = False  # whether all that stood between this line and the next heading has gone
    is_section_empty = True
    for line in reversed("".join(characters).split("\n")):
        if _GAP in line:
            line = re.sub(rf"(\*\*|\*|__|`){_GAPS}\1", _GAP, line)  # emphasis around nothing
            line = re.sub(rf"(?:^|(?<=[(\"“*]))({_GAPS}){_SPACES}(?=\w)", "", line)
            line = re.sub(rf"{_SPACES}{_GAPS}", "", line)
            if not re.search(r"[^\W\d_]", line) or _HEADING.fullmatch(line):  # only a bullet or a label is left
                lost_section = is_section_empty
                continue
        if _HEADING.fullmatch(line):
            is_section_empty = True
            if lost_section:
                lost_section = False
                continue
        elif line.strip():
            lost_section = is_section_empty = False
        lines.append(line)
    return re.sub(r"\n(?:[ \t\r]*\n){2,}", "\n\n", "\n".join(reversed(lines))).strip()
