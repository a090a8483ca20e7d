"""Write the tagger, the irregular forms and the similar pairs that `score amber` ships.

    python scripts/amber_lexicon.py --tagger averaged_perceptron_tagger.pickle

It needs the `quality` extra for WordNet, spaCy's en_core_web_lg, and the tagger from NLTK's data.
"""

import argparse
import json
import lzma
import pickle
from itertools import combinations
from pathlib import Path

import spacy

from trl_vlm_halluc.metrics.amber.files import load_amber
from trl_vlm_halluc.metrics.amber.words import LEXICON, TAGGER, regular_lemmas
from trl_vlm_halluc.metrics.quality import _wordnet

SIMILAR_ABOVE = 0.8


def irregular_lemmas(vocabulary: set[str]) -> dict[str, str | None]:
    """Where NLTK's lemmatiser departs from the regular endings. None is for a form that it takes to no listed word."""
    wordnet, regular = _wordnet(), regular_lemmas(vocabulary)
    forms = sorted(regular.keys() | wordnet._exception_map["n"].keys())
    lemmas = {form: min(wordnet._morphy(form, "n") or [form], key=len) for form in forms}
    known = {form: lemma if lemma in vocabulary else None for form, lemma in lemmas.items()}
    return {form: lemma for form, lemma in known.items() if lemma != regular.get(form)}


def similar_pairs(vocabulary: set[str], vectors: str) -> list[tuple[str, str]]:
    docs = [doc for doc in map(spacy.load(vectors).make_doc, sorted(vocabulary)) if doc.vector_norm]
    return [(a.text, b.text) for a, b in combinations(docs, 2) if a.similarity(b) > SIMILAR_ABOVE]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tagger", required=True, type=Path)
    parser.add_argument("--data", help="AMBER's files (default: download them).")
    parser.add_argument("--vectors", default="en_core_web_lg", help="Its name or folder.")
    args = parser.parse_args()

    vocabulary = load_amber(args.data).vocabulary
    lexicon = {"similar": similar_pairs(vocabulary, args.vectors), "irregular": irregular_lemmas(vocabulary)}
    LEXICON.write_text(json.dumps(lexicon) + "\n")
    weights, known_tags, tags = pickle.loads(args.tagger.read_bytes())
    text = json.dumps([weights, known_tags, sorted(tags)], separators=(",", ":"), sort_keys=True)
    TAGGER.write_bytes(lzma.compress(text.encode()))


if __name__ == "__main__":
    main()
