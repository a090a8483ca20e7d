import pytest

from trl_vlm_halluc.claims.sentences import whole_sentences


@pytest.mark.parametrize(
    ("whole", "rest"),
    [
        ("A dog sits.", ""),
        ("A dog sits. Is it wet?", " It looks"),
        ("A dog sits.", " It is 3.5 feet"),
        ("A dog sits.", " Mr. Lee of the U.S. Navy, e.g. the"),
        ("A dog sits.", " It has toys, etc. and a"),
        ("It has toys, etc.", " The dog"),
        ("The bus is number 42.", " Its"),
        ('A sign reads "Stop."', " Behind it"),
        ("A sign hangs.", ' It reads "Stop. Look. Lis'),
        ('A 12" pizza is hot.', " It"),
        ("A dog sits.", " It is small (a pug. Or"),
        ("A dog sits.", "\n\n### Background\n\nThe wall"),
        ("A dog sits.", " \n\nHere are the details:\n\n1."),
        ("A dog sits.", "\n\n1. **Background**:\n   - The wall"),
        ("Objects:\n1. A dog.", "\n2. A"),
        ("Objects:\n- a dog\n- a cat", "\n- a b"),
        ("**A dog sits.**", " It"),
        ("一只狗坐着。", "它旁边有"),
        ("", "A dog sits next to"),
        ("", ""),
    ],
)
def test_the_half_sentence_is_dropped(whole, rest):
    assert whole_sentences(whole + rest) == whole
