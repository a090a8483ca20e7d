"""A set of object classes, and the search for them in text."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from trl_vlm_halluc.errors import InputError

from . import aliases, coco, compounds, senses
from .assertion import unasserted
from .english import looks_plural, plurals, singulars
from .tokens import Tokens, phrase

Phrase = tuple[str, ...]
Topics = Sequence[tuple[frozenset[str], str | None]]

PERSON = "person"
_OWNER_IN_SIGHT = frozenset({"hand", "hands", "arm", "arms", "lap", "shoulder", "fingers", ".", ","})
_JOINING_GAPS = (" ", "-")
_PRONOUNS = frozenset({"he", "she", "him", "her", "his"})


class Mention(NamedTuple):
    """A class, and the characters `text[start:end]` that name it."""

    name: str
    start: int
    end: int


class _Term(NamedTuple):
    """A term found at `words[first:stop]`. Its name is None if it is known to be no class."""

    name: str | None
    first: int
    stop: int


class Vocabulary:
    """Object classes with their synonyms. Plurals are added.

    Args:
        classes: Each class name with its synonyms.
        name: What results call this vocabulary.
        other_things: Phrases that hold a term but are no class, such as "flower bed".
        by_topic: Terms whose class depends on other words in the text, such as "board".
    """

    protocol = "default"

    def __init__(
        self,
        classes: Mapping[str, Sequence[str]],
        name: str = "custom",
        other_things: Iterable[str] = (),
        by_topic: Mapping[str, Topics] | None = None,
    ) -> None:
        self.name = name
        self.classes = tuple(classes)
        self._labels = _index_terms(classes)
        self._topics = {form: topics for term, topics in (by_topic or {}).items() for form in _forms(term)}
        no_class = [form for term in (*compounds.IDIOMS, *other_things) for form in _forms(term)]
        self._terms: dict[Phrase, str | None] = dict.fromkeys([*no_class, *self._topics]) | self._labels
        # The lengths of the terms that each word can open, longest first.
        self._lengths: dict[str, list[int]] = {}
        for term in sorted(self._terms, key=len, reverse=True):
            lengths = self._lengths.setdefault(term[0], [])
            if len(term) not in lengths:
                lengths.append(len(term))
        self._person = self._labels.get((PERSON,))

    def __repr__(self) -> str:
        return f"Vocabulary({self.name!r}, {len(self.classes)} classes)"

    def canonical(self, label: str) -> str | None:
        """The class that has this term as its name or a synonym, if any."""
        return label if label in self.classes else self._labels.get(phrase(label))

    def class_of_label(self, label: str) -> str | None:
        """As `canonical`, but also by the names that data sets have for a class and captions do not."""
        if name := self.canonical(label):
            return name
        words = phrase(label)
        name = self.canonical(aliases.WHOLE.get(words) or aliases.KINDS.get(words) or _without_sense(label))
        return None if words in aliases.NAMESAKES and name in coco.CLASSES else name

    def class_ruled_out_by(self, label: str) -> str | None:
        """The class that is absent wherever this label is. A photo with no "duck" may still show a bird."""
        name = self.class_of_label(label)
        whole = (label, _without_sense(label), aliases.WHOLE.get(phrase(label), label))
        return name if name and any(phrase(term) in _forms(name) for term in whole) else None

    def classes_of(self, labels: Iterable[str] | None) -> set[str]:
        """The classes that these labels name. Labels outside the vocabulary are left out."""
        return {name for label in labels or () if (name := self.class_of_label(label))}

    def find(self, text: str, asserted_only: bool = True) -> list[Mention]:
        """The objects that the text says are there, in order. Each naming of an object is one mention.

        With `asserted_only=False`, objects that are denied, compared with or quoted are included.
        """
        tokens = Tokens(text)
        present = set(tokens.words)
        terms = [term for run in self._runs(tokens, present) for term in self._read(run, tokens)]
        if terms and asserted_only:
            hidden = unasserted(tokens, present)
            if hidden:
                terms = [
                    term
                    for term in terms
                    if term.first not in hidden and not _heads_denial(term, terms, hidden, tokens)
                ]
        if self._person and not _PRONOUNS.isdisjoint(present):
            terms = self._with_pronoun(terms, tokens.words)
        return [Mention(name, *tokens.span(first, stop)) for name, first, stop in terms if name]

    def _runs(self, tokens: Tokens, present: set[str]) -> Iterator[list[_Term]]:
        """The longest terms from left to right, grouped where they touch: "laptop computer", "baby elephant"."""
        words, lengths = tokens.words, self._lengths
        run: list[_Term] = []
        for first in [index for index, word in enumerate(words) if word in lengths]:
            if run and first < run[-1].stop:
                continue
            for length in lengths[words[first]]:
                form = tuple(words[first : first + length])
                if form in self._terms:
                    name = self._terms[form]
                    if form in self._topics:
                        name = next((to for cues, to in self._topics[form] if not cues.isdisjoint(present)), name)
                    if run and (first > run[-1].stop or tokens.gaps[first] not in _JOINING_GAPS):
                        yield run
                        run = []
                    run.append(_Term(name, first, first + length))
                    break
        if run:
            yield run

    def _read(self, run: list[_Term], tokens: Tokens) -> list[_Term]:
        """Keep the terms of a run that are nouns naming their object."""
        words = tokens.words
        kept: list[_Term] = []
        after_person = False
        for position, term in enumerate(run):
            name, first, stop = term
            word = words[stop - 1]
            is_person = name == self._person and name is not None
            is_verb = stop - first == 1 and word in senses.VERB_FORMS and senses.is_verb(words, first, after_person)
            after_person = is_person and word not in compounds.DESCRIBING_PEOPLE
            if is_verb:
                continue
            previous = kept[-1] if kept and kept[-1].stop == first else None
            if previous and previous.name == name:
                kept.pop()
                term = _Term(name, previous.first, stop)
            elif previous and len(run) <= 3 and self._describes(previous, term, words):
                kept.pop()
            if name is None or compounds.describes_next_word(words, tokens.gaps, first, stop, is_person):
                continue
            if position == 0 and compounds.is_imitation(words, first, name):
                continue
            test = senses.NOUN_TESTS.get(word) if term.stop - term.first == 1 else None
            if test is None or test(words, first):
                kept.append(term)
        return kept

    def _describes(self, modifier: _Term, head: _Term, words: list[str]) -> bool:
        """Whether two touching terms are one compound. Longer runs of terms are lists without commas."""
        word = words[modifier.stop - 1]
        if looks_plural(word) or compounds.is_recipient(words, modifier.first):
            return False
        if modifier.name == self._person:
            return word in compounds.DESCRIBING_PEOPLE and not (word in ("child", "toddler") and head.name)
        return not compounds.shows_modifier(word, words[head.stop - 1])

    def _with_pronoun(self, terms: list[_Term], words: list[str]) -> list[_Term]:
        """Add the first "he", "she" or "her hand" as a person, unless it can refer back to a person or an animal."""
        pronouns = [index for index, word in enumerate(words) if word in _PRONOUNS]
        index = next((i for i in pronouns if words[i] not in ("his", "her") or words[i + 1] in _OWNER_IN_SIGHT), None)
        if index is None:
            return terms
        earlier = [term for term in terms if term.first < index]
        if any(term.name == self._person or term.name in coco.ANIMALS for term in earlier):
            return terms
        if any(term.first <= index < term.stop for term in terms):
            return terms
        return [*earlier, _Term(self._person, index, index + 1), *terms[len(earlier) :]]


def _heads_denial(term: _Term, terms: list[_Term], hidden: set[int], tokens: Tokens) -> bool:
    """Whether this is the label in "People: no humans are visible", whose line only ever denies its class."""
    words = tokens.words
    if words[term.stop] != ":":
        return False
    end = words.index("\n", term.stop + 2) if "\n" in words[term.stop + 2 :] else len(words)
    again = [other for other in terms if other.name == term.name and term.stop < other.first < end]
    return bool(again) and all(other.first in hidden and words[other.first - 1] != "other" for other in again)


def _without_sense(label: str) -> str:
    """LVIS tells a word's senses apart as in "bus_(vehicle)"."""
    return label.partition("_(")[0]


def _forms(term: str) -> list[Phrase]:
    """A term as given, then in its other number. The noun that changes is the last, or the one before "of"."""
    words = phrase(term)
    if not any(word[0].isalnum() for word in words):
        raise InputError(f"The vocabulary has a term with no word in it: {term!r}.")
    noun = words.index("of", 1) - 1 if "of" in words[1:] else len(words) - 1
    others = (*plurals(words[noun]), *singulars(words[noun]))
    return [words, *((*words[:noun], other, *words[noun + 1 :]) for other in others)]


def _index_terms(classes: Mapping[str, Sequence[str]]) -> dict[Phrase, str]:
    given: dict[Phrase, str] = {}
    derived: dict[Phrase, str] = {}
    for name, synonyms in classes.items():
        for term in (name, *synonyms):
            form, *other_forms = _forms(term)
            if given.setdefault(form, name) != name:
                raise InputError(f"The vocabulary gives {term!r} to two classes: {given[form]!r} and {name!r}.")
            derived.update(dict.fromkeys(other_forms, name))
    return derived | given
