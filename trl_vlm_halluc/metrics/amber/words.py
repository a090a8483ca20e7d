"""The nouns and near-synonyms that AMBER's script finds, from the files that scripts/amber_lexicon.py wrote here.

The scores depend on the tagger, so NLTK's is shipped. The vocabulary is closed, so a list of irregular forms stands in
for WordNet, and a list of pairs for 400 MB of word vectors.
"""

import json
import lzma
from collections.abc import Iterator, Set
from functools import cache
from pathlib import Path

lazy from nltk.tag import PerceptronTagger
lazy from nltk.tokenize import NLTKWordTokenizer, PunktSentenceTokenizer

from trl_vlm_halluc.objects import Mention

LEXICON, TAGGER = (Path(__file__).with_name(name) for name in ("lexicon.json", "tagger.json.xz"))
# The plural endings that WordNet's lemmatiser takes off, by what it puts in their place.
_ENDINGS = {"": "s", "f": "ves", "man": "men", "y": "ies"} | {end: f"{end}es" for end in ("s", "x", "z", "ch", "sh")}


def regular_lemmas(vocabulary: Set[str]) -> dict[str, str]:
    """The word of each form. Where a form could be of two words, WordNet takes the shorter."""
    lemmas: dict[str, str] = {}
    for word in sorted(vocabulary, key=lambda word: (-len(word), word)):
        plurals = (word.removesuffix(end) + plural for end, plural in _ENDINGS.items() if word.endswith(end))
        lemmas |= dict.fromkeys([word, *plurals], word)
    return lemmas


class Words:
    def __init__(self, vocabulary: Set[str]) -> None:
        lexicon = json.loads(LEXICON.read_bytes())
        lemmas = regular_lemmas(vocabulary) | lexicon["irregular"]
        self._lemmas = {form: lemma for form, lemma in lemmas.items() if lemma in vocabulary}
        self._similar = set(map(frozenset, lexicon["similar"]))
        self._sentences, self._tokens = PunktSentenceTokenizer(), NLTKWordTokenizer()

    def similar(self, first: str, second: str) -> bool:
        return first == second or {first, second} in self._similar

    def mentions(self, text: str) -> Iterator[Mention]:
        """The vocabulary's nouns, repeats included. As in the script, "Dog" is not "dog"."""
        tokens = [token for sentence in self._sentences.tokenize(text) for token in self._tokens.tokenize(sentence)]
        end = 0
        for token, tag in _tagger().tag(tokens):
            if token not in ("``", "''"):  # NLTK's spelling of a quotation mark
                start = max(text.find(token, end), end)
                end = start + len(token)
                if tag.startswith("NN") and token in self._lemmas:
                    yield Mention(self._lemmas[token], start, end)


@cache
def _tagger() -> PerceptronTagger:
    return PerceptronTagger.decode_json_obj(json.loads(lzma.decompress(TAGGER.read_bytes())))
