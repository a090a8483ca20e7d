"""Which words go with a false one, so that what is left is still a sentence."""

from collections.abc import Iterable
from itertools import pairwise

lazy from spacy.tokens import Token

from trl_vlm_halluc.claims.grammar import words
from trl_vlm_halluc.claims.grammar.things import Things
from trl_vlm_halluc.claims.grammar.tree import (
    SUBJECTS,
    amount_of,
    children,
    first_of_list,
    first_word,
    is_concrete,
    is_noun,
    lemma,
    modifiers,
    with_list,
)
from trl_vlm_halluc.objects.english import plurals

_NEEDED_BY_HEAD = (*SUBJECTS, "csubj", "dobj", "dative", "attr", "acomp", "oprd", "xcomp", "pobj", "pcomp", "poss")
_COMPLEMENTS = ("acomp", "attr", "dobj", "oprd", "xcomp", "prep", "agent")
_SEPARATORS = (",", ";", "and", "or", "but", "&")
_SINGULAR = {"are": "is", "were": "was", "have": "has", "do": "does"}
_PLURAL = {singular: plural for plural, singular in _SINGULAR.items()}


class Cuts:
    """The tokens that go, and the few that change form to agree with the rest."""

    def __init__(self, meant: Things) -> None:
        self.meant = meant
        self.gone: set[int] = set()
        self.changed: dict[int, str] = {}
        self._cut: dict[int, Token] = {}

    def cut(self, word: Token) -> None:
        """Remove a word with all that hangs on it, and with whatever cannot stand without it."""
        if word.i in self._cut:
            return
        self._cut[word.i] = word
        if word.dep_ == "conj" and children(word, *SUBJECTS):
            self._cut_verbs_after(word)
        word, *others = with_list(first_of_list(word))
        if any(item.i not in self._cut for item in (word, *others)):
            return  # `close_lists` knows which separators to keep
        if word.dep_ in SUBJECTS:
            self._cut_verbs_after(word.head)
        if word.dep_ == "ROOT":
            self._drop(word.sent)
        elif word.dep_ in ("compound", "amod", "nmod") and word.head.i > word.i:
            self._drop(word.doc[first_word(word).i : word.i + 1])
        else:
            self._drop(word.doc[word.left_edge.i : word.right_edge.i + 1])
            if self._is_needed(word):
                self.cut(word.head)

    def cut_adjective(self, first: Token, last: Token, noun: Token) -> None:
        """Remove one of `modifiers(noun)`."""
        doc, end = noun.doc, first_word(noun).i
        start = first.i
        while start > noun.sent.start and doc[start - 1].pos_ == "ADV" and start <= doc[start - 1].head.i <= last.i:
            start -= 1
        if doc[max(start - 3, 0) : start].text.lower() == "a total of":
            start -= 3
        start -= last.lower_ == "few" and doc[max(start - 1, 0)].lower_ == "a"
        stop = next(index for index in range(last.i + 1, end + 1) if doc[index].lower_ not in _SEPARATORS)
        self.gone.update(range(start, stop))
        # Where it had no separator after it, or was the last to stay, the one before it now joins nothing.
        if stop == last.i + 1 or self.gone.issuperset(range(stop, end)):
            opening = modifiers(noun)[0][0].i
            while start > opening and (start - 1 in self.gone or doc[start - 1].lower_ in _SEPARATORS):
                self.gone.add(start := start - 1)
        # "It has a shape" says nothing.
        is_bare = all(own.i in self.gone for _, own in modifiers(noun))
        if is_bare and lemma(noun) in words.ASPECTS and not is_concrete(noun):
            self.cut(noun)

    def cut_amount(self, amount: Token, inner: Token) -> None:
        """Leave "elephants" of "a herd of elephants"."""
        self.gone.update(range(amount.left_edge.i, inner.left_edge.i))
        self._agree(amount, is_plural=inner.tag_ == "NNS")

    def close_lists(self) -> None:
        """Take the items that were cut out of the lists that keep others."""
        for first in {first_of_list(word) for word in self._cut.values()}:
            items = sorted(with_list(first), key=lambda item: item.i)
            if kept := [item for item in items if item.i not in self._cut]:
                self._close_list(items, kept)

    def _close_list(self, items: list[Token], kept: list[Token]) -> None:
        doc, last = items[0].doc, items[-1]
        starts, separators = {items[0].i: self._own_start(items[0], kept[0])}, {}
        for before, item in pairwise(items):
            start = opening = next(
                own.i for own in doc[item.left_edge.i :] if own.lower_ not in _SEPARATORS or own == item
            )
            while start - 1 > before.i and (doc[start - 1].lower_ in _SEPARATORS or doc[start - 1].dep_ == "cc"):
                start -= 1
            starts[item.i], separators[item.i] = opening, range(start, opening)
        stops = [*(separator.start for separator in separators.values()), last.right_edge.i + 1]
        for item, stop in zip(items, stops, strict=True):
            if item not in kept:
                self.gone.update(range(starts[item.i], stop))
            if item not in kept[1:]:
                self.gone.update(separators.get(item.i, ()))
        if len(kept) == 1:
            if is_noun(kept[0]) and kept[0].tag_ == "NN" and not amount_of(kept[0]):
                self._agree(items[0], is_plural=False)
        elif final := separators[kept[-1].i]:
            joining = [doc[index].text for index in separators[last.i] if doc[index].is_alpha]
            if doc[final[-1]].text == "," and joining:  # the list's "and" moves up
                self.changed[final[-1]] = ", "[len(kept) == 2 :] + " ".join(joining)
            elif len(kept) == 2 and len(final) > 1 and not children(kept[-1], *SUBJECTS):
                self.gone.add(final[0])

    def _own_start(self, first: Token, heir: Token) -> int:
        """Where the first item starts, after what the next one that stays needs of it: a subject, or an article."""
        if first.pos_ not in ("VERB", "AUX") or first == heir:
            lends = heir.tag_ == "NN" and not children(heir, "det", "poss") and heir.lower_ not in words.UNCOUNTED
            return first.left_edge.i + (lends and first.left_edge.dep_ in ("det", "poss"))
        ours, theirs = children(first, *SUBJECTS), children(heir, *SUBJECTS, "expl")
        if theirs:
            is_same = ours and theirs[0].pos_ == "PRON" and self.meant[ours[0]] == self.meant[theirs[0]]
            if not is_same or ours[0].i in self._cut or ours[0].i > first.i:
                return first.left_edge.i
            self.gone.add(theirs[0].i)  # "The cup [is red, and it] has a handle"
        is_whole = heir.tag_ not in ("VBG", "VBN", "VB", "JJ") or children(heir, "aux", "auxpass")
        return min(own.i for own in (first, *children(first, "aux", "auxpass"))) if is_whole else first.i

    def _cut_verbs_after(self, verb: Token) -> None:
        """Those that share its subject."""
        for following in children(verb, "conj"):
            if not children(following, *SUBJECTS, "expl"):
                self.cut(following)
                self._cut_verbs_after(following)

    def _is_needed(self, word: Token) -> bool:
        """Whether its head would be left incomplete."""
        head = word.head
        if word.dep_ in _NEEDED_BY_HEAD or (word.dep_ == "ccomp" and word.i > head.i):
            return True
        if word.dep_ not in ("prep", "agent", "advmod"):
            return False
        if is_noun(head) or head.pos_ in ("PRON", "NUM", "DET"):
            return word.lower_ == "of" and not is_concrete(head)
        if head.pos_ not in ("VERB", "AUX"):
            return head.lower_ != "visible"
        if any(word.i < head.i < own.i for own in children(head, *SUBJECTS, "attr")) and not children(head, "expl"):
            return True  # "On the table is a cup"
        if lemma(head) in words.STANDALONE:
            return False
        is_leading = word.i == head.i + 1 and lemma(head) not in words.PLACED | words.LINKING
        return is_leading or all(own.i in self.gone for own in children(head, *_COMPLEMENTS))

    def _agree(self, noun: Token, is_plural: bool) -> None:
        """Give the verb of a subject whose number has changed its other form."""
        if noun.dep_ not in SUBJECTS and not children(noun.head, "expl"):
            return
        for verb in (own for own in with_list(noun.head) if own == noun.head or not children(own, *SUBJECTS)):
            finite = next(iter(children(verb, "aux", "auxpass")), verb)
            if finite.lower_ in (forms := _PLURAL if is_plural else _SINGULAR):
                self.changed[finite.i] = forms[finite.lower_]
            elif finite.pos_ == "VERB" and finite.tag_ == ("VBZ" if is_plural else "VBP"):
                self.changed[finite.i] = lemma(finite) if is_plural else plurals(finite.lower_)[0]

    def _drop(self, span: Iterable[Token]) -> None:
        """Remove a phrase, and the pair of commas that set it off."""
        tokens = list(span)
        self.gone.update(token.i for token in tokens)
        before, after, doc = tokens[0].i - 1, tokens[-1].i + 1, tokens[0].doc
        if before >= 0 and doc[before].text == "," == doc[after : after + 1].text:
            self.gone |= {before, after}
