import math
import sys
from types import SimpleNamespace

import pytest

from trl_vlm_halluc.errors import InputError
from trl_vlm_halluc.metrics import quality

CAPTIONS = [
    "A brown dog sleeps on the sofa.",
    "Two children fly a kite\non a windy beach, while their mother watches.",
    "Café tables stand outside.",
]
REFERENCES = [
    ["A dog is lying on a couch.", "Puppy asleep in a living room"],
    ["Kids playing with a kite by the sea."],
    "an empty street",
]
# From bert-score 0.3.13 on transformers 4.57.1, with roberta-base at layer 10.
ON_TRANSFORMERS_4 = [0.95385, 0.89892, 0.86355]


def test_bertscore_equals_that_of_transformers_4_and_survives_empty_captions():
    scores = quality.bertscore(["", *CAPTIONS, " \n"], ["A dog.", *REFERENCES, "A cat."], "FacebookAI/roberta-base")
    assert scores == pytest.approx([0, *ON_TRANSFORMERS_4, 0], abs=2e-5)

    loads = quality._encoder.cache_info().misses
    assert quality.bertscore([""], ["A dog."], "FacebookAI/roberta-base") == [0]
    assert quality._encoder.cache_info().misses == loads


def test_bertscore_with_a_tokenizer_that_has_no_length_limit(tmp_path):
    from transformers import BertConfig, BertModel, BertTokenizer

    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "dog", "cat"]
    tokenizer = BertTokenizer({word: index for index, word in enumerate(words)})
    assert tokenizer.model_max_length > 10**20
    tokenizer.save_pretrained(tmp_path)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    BertModel(BertConfig(vocab_size=7, max_position_embeddings=16, **sizes)).save_pretrained(tmp_path)
    long, same = quality.bertscore(["dog " * 100, "cat dog"], ["cat", "cat dog"], str(tmp_path))
    assert 0 < long < 1 and same == pytest.approx(1)


def test_meteor_counts_stems_and_synonyms():
    captions = ["the dog on a couch", "The dogs on a sofa", "the dog on a table", ""]
    exact, synonym, other, empty = quality.meteor(captions, [["nothing alike", "the dog on a couch"]] * 4)
    assert exact == synonym == pytest.approx(1 - 0.5 * (1 / 5) ** 3)
    assert other == pytest.approx(0.8 * (1 - 0.5 * (1 / 4) ** 3)) and empty == 0


def test_bleu_pools_captions_with_any_number_of_references():
    score = quality.bleu(["A b c d e", "f g h i"], [["x y z w v", "a b c d x"], "f g h i"])
    assert score == pytest.approx(math.prod([8 / 9, 6 / 7, 4 / 5, 2 / 3]) ** 0.25)
    assert quality.bleu([""], ["a dog"]) == quality.bleu([], []) == 0


@pytest.mark.parametrize("metric", [quality.bleu, quality.meteor, quality.bertscore, quality.spice])
def test_captions_without_references_are_refused(metric):
    with pytest.raises(InputError, match="no reference caption: 1, 2"):
        metric(["a", "b", "c"], [["a"], [], [" "]])
    with pytest.raises(InputError, match="same length"):
        metric(["a", "b"], [["a"]])


def test_spice_keeps_captions_in_their_rows(monkeypatch):
    """With a stand-in for pycocoevalcap, whose scorer needs a download. This checks our side of the call only."""

    def tokenize(records):
        return {row: [record["caption"] for record in texts] for row, texts in records.items()}

    def compute_score(references, captions):
        return None, [{"All": {"f": float(captions[row][0] in references[row])}} for row in sorted(references)]

    tokenizer = SimpleNamespace(PTBTokenizer=lambda: SimpleNamespace(tokenize=tokenize))
    scorer = SimpleNamespace(Spice=lambda: SimpleNamespace(compute_score=compute_score))
    monkeypatch.setitem(sys.modules, "pycocoevalcap.tokenizer.ptbtokenizer", tokenizer)
    monkeypatch.setitem(sys.modules, "pycocoevalcap.spice.spice", scorer)
    monkeypatch.setattr(quality.shutil, "which", lambda program: program)
    assert quality.spice(["", "a\r\ndog", "a cat"], ["a dog", ["a pup", "a dog"], "a bus"]) == [0, 1, 0]
