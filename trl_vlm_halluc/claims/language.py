"""Whether a caption is in English, the only language in which its objects can be found.

Identifiers are slow to load, and take "pizza, salami, zebra" for Italian. So the script and the commonest words decide
first, and a text is English until shown otherwise.
"""

import re
from functools import cache

lazy from py3langid import langid

from trl_vlm_halluc.objects import load_vocabulary
from trl_vlm_halluc.objects.english import FUNCTION_WORDS, word_set

_SAMPLE = 600  # characters
_WORD = re.compile(r"[^\W\d_]+")
_QUOTED = re.compile(r'"[^"]*"|“[^”]*”')
_OTHER_SCRIPT = re.compile(r"[^\W\d_\x00-\u024f\u1e00-\u1eff\ufb00-\ufb06\uff21-\uff5a]")
_SHARED_WITH_OTHERS = word_set("a am an as at be by do for had has her i in is it my no of on so to was we")
# Articles and numbers, with which a caption opens, in the Romance and Germanic languages, Turkish and Indonesian.
_OPENERS = word_set("""
    un una unos unas une um uma ein eine einen een ett egy bir sebuah seekor seorang một en dos tres deux trois zwei
    drei twee dois duas varios varias plusieurs mehrere
""")
_FOREIGN = _OPENERS | word_set("""
    el la los las del de con y que por para sobre está están junto al se su sus esta imagen muestra
    le les des du dans sur avec et est sont au aux sous devant cette il qui montre
    der das dem den einem einer und ist sind auf mit im neben vor zeigt bild
    di della sul sulla nel nella che è sono gli immagine mostra em na da ao com há imagem
    het op met zijn naast och og på med är er att jest się obok oraz ve ile yang dengan dan sedang và của trên đang
""")
_FEWEST_WORDS = 4  # that the identifier can judge
_UNLIKELY = 0.001


def is_english(text: str) -> bool:
    """False only on evidence. Words quoted from a sign do not count."""
    sample = text[:_SAMPLE]
    words = _WORD.findall(_QUOTED.sub(" ", sample).lower()) or _WORD.findall(sample.lower())
    english = sum(0.5 if word in _SHARED_WITH_OTHERS else 1 for word in words if word in FUNCTION_WORDS)
    letters = "".join(words)
    if not letters.isascii() and len(_OTHER_SCRIPT.findall(letters)) > len(letters) / 2:
        return False
    if not words or english > len(words) / 5:
        return True
    english += sum(len(word) > 5 and word.endswith("ing") for word in words) + len(load_vocabulary().find(sample))
    items = [_WORD.findall(item) for item in re.split(r"[,;\n]", sample.lower())]
    foreign = max(sum(word in _FOREIGN for word in item) for item in items)  # "pico de gallo" has one
    if foreign > english and (words[0] in _OPENERS or foreign >= max(2, len(words) / 4)):
        return False
    longest_item = max(map(len, items))
    # Beside a foreign word, "a" and "i" are no sign of English.
    doubted = foreign and not any(word in FUNCTION_WORDS - _SHARED_WITH_OTHERS for word in words)
    if longest_item < _FEWEST_WORDS or english >= len(words) / (5 if doubted else 10):
        return True
    return dict(_identifier().rank(sample.lower()))["en"] > _UNLIKELY


@cache
def _identifier() -> langid.LanguageIdentifier:
    return langid.LanguageIdentifier.from_model_file(langid.MODEL_FILE, norm_probs=True)
