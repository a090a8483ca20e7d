"""Read a model's reply to "Is there a ... in the image?" as yes, no, or neither."""

import re
from functools import lru_cache

from trl_vlm_halluc.claims.replies import without_reasoning
from trl_vlm_halluc.objects import Vocabulary, load_vocabulary

_LABELS = {
    **dict.fromkeys(("yes", "y", "true", "1", "1.0"), "yes"),
    **dict.fromkeys(("no", "n", "false", "0", "0.0"), "no"),
}
_MARKUP = re.compile(r"<[^<>]*>|\\boxed|[*_`#\"“”{}\[\]]")
_ECHOED_QUESTION = re.compile(r"^\W*(?:(?:user|question|q):\s*)?(?:is|are) there [^?]*\?")
_SPEAKER = re.compile(r"^\W*(?:(?:assistant|answer|response|ai|a)\s*:\W*|\(?[ab][.)]\s+)*")
_SENTENCE_END = re.compile(r"[.!?\n]")
# Said to be polite, whatever the answer. Those with "no" or "yes" in them answer nothing.
_EMPTY_COURTESY = (
    r"no (?:problems?|probs?|worries|worry|trouble|bother|sweat|issues?|need to \w+)(?: at all)?"
    r"|not (?:a problem|to worry)"
    r"|(?:yes\W+)?i(?: can|'ll| will|'d be (?:happy|glad) to|'m (?:happy|glad) to) (?:help|check|look)\b[^.!,]*"
)
_COURTESY = re.compile(
    rf"^(?:(?:(?P<empty>{_EMPTY_COURTESY})|sure(?: thing)?|certainly|absolutely|definitely|of course|ok(?:ay)?|alright"
    r"|(?:good|great) question|hello|hi|well|hmm+)\s*(?:[.,!:;—–\n-]+\s*|$))+"
)

_BOTH = re.compile(
    r"^(?:yes|no)\s*(?:/|\bor\b|\band\b)\s*(?:yes|no)\b"
    r"|^no (?:idea|clue|way (?:to|of)|comment|answer|response|image|one (?:can|knows))\b"
)
_NO = re.compile(
    r"^(?:no|nope|nah|false|negative|none)\b(?! doubt| question| wonder| matter)"
    r"|^yes\W+there(?:'s| is| are) no (?!doubt|question)"
)
_YES = re.compile(
    r"^(?:yes|yeah|yep|yup|true|correct|indeed|absolutely|certainly|definitely|no doubt|no question)\b(?! not?\b)"
)
_CERTAIN_YES = re.compile(r"^yes\b")
_VERDICT = re.compile(r"\banswer(?: to (?:the|your) question)?(?: is| would be|:)\W*(yes|no)\b(?! or\b|/)")
_LONE_WORD = re.compile(r"(?:^|[.,:;!?\n])[^\S\n]*(yes|no)\s*(?:$|[.,;!\n])")
_UNSURE = re.compile(
    r"\b(?:un(?:clear|sure|certain)|maybe|perhaps|possibly|might|may or may not|whether"
    r"|not (?:\w+ )?(?:clear|sure|certain|possible|enough)|(?:do not|don't) know"
    r"|(?:cannot|can't|can not|unable to|able to|hard to|difficult to|impossible to|won't) (?:\w+ )?"
    r"(?:tell|say|determine|confirm|answer|help|assist|know|sure|view|analy[sz]e|process|provide|images|comply"
    r"|(?:do|fulfill?) (?:that|this)))\b"
)
_OPENS_WITH_PRESENCE = re.compile(
    r"^(?:[^,]*,\s*)?(?:there(?:'s| is| are| (?:appears?|seems?) to be)|i (?:can |do )?see)"
    r"(?: indeed| definitely| clearly)?(?: (?:an?|one|two|three|some|several|many|multiple)\b|$)"
)
_DENIAL = re.compile(
    r"\b(?:no(?! doubt| question| wonder| matter)|not(?! only)"
    r"|none|nothing|neither|without|cannot|absent|lacks)\b|n't\b"
)
_PRESENCE = re.compile(
    r"\b(?:(?:is|are) (?:\w+ly )?(?:visible|present)|contains?|includes?|there is(?: indeed)? an?|can be seen)\b"
)
_THERE_IS = re.compile(r"\bthere (?:is|are) (?:indeed )?(no|an?)\b")
_ASKED = re.compile(r"\b(?:is|are) there (?:(?:an?|any) )?([^\W_][^?]*?)(?: (?:in|on) (?:the|this) \w+)?\s*\?")


def asked_object(question: str) -> str | None:
    """The object in "Is there a dog in the image?"."""
    match = _ASKED.search(question.lower())
    return match[1] if match else None


def parse_label(value: object) -> str | None:
    """ "yes" or "no" for a value that is nothing else: "Yes", 1, False."""
    return _LABELS.get(str(value).strip().lower())


def parse_answer(answer: str, question: str | None = None) -> str | None:
    """ "yes", "no", or None for a reply that is empty, unsure, a refusal or about something else.

    With the question, a reply that only describes the image counts by what it says of the object asked about.
    """
    text = _MARKUP.sub("", (without_reasoning(answer) or "").lower().replace("’", "'"))
    text = _SPEAKER.sub("", _ECHOED_QUESTION.sub("", text)).strip()
    if not (courtesy := _COURTESY.match(text)):
        return _read(text, question)
    rest = text[courtesy.end() :]
    # "Certainly! It is on the left" has its answer in the courtesy, and "Certainly! I can't tell" has none.
    return _read(rest, question) or (None if courtesy["empty"] or _UNSURE.search(rest) else _read(text, question))


def _read(text: str, question: str | None) -> str | None:
    if label := parse_label(text.rstrip(".!")):
        return label
    if _BOTH.match(text):
        return None
    if _NO.match(text):
        return "no"
    if _CERTAIN_YES.match(text):
        return "yes"
    if verdict := _VERDICT.search(text):
        return verdict[1]
    sentence = _SENTENCE_END.split(text, maxsplit=1)[0]
    if _UNSURE.search(sentence):
        return None
    if verdict := _LONE_WORD.search(text):
        return verdict[1]
    subject = asked_object(question) if question else None
    if subject and (reading := _says_of(subject, text)):
        return reading
    if subject is None and (stated := _THERE_IS.search(text)) and stated.start() >= len(sentence):
        return _says_in_general(sentence, None) or ("no" if stated[1] == "no" else "yes")
    return _says_in_general(sentence, subject)


@lru_cache(maxsize=4096)
def _vocabulary_of(subject: str) -> Vocabulary:
    return Vocabulary({subject: []}) if (name := load_vocabulary().canonical(subject)) is None else _coco_class(name)


@lru_cache(maxsize=128)
def _coco_class(name: str) -> Vocabulary:
    return load_vocabulary([name])


def _says_of(subject: str, text: str) -> str | None:
    """What the first sentence that names the subject says of it."""
    vocabulary = _vocabulary_of(subject)
    for sentence in _SENTENCE_END.split(text):
        if vocabulary.find(sentence, asserted_only=False):
            return None if _UNSURE.search(sentence) else "yes" if vocabulary.find(sentence) else "no"
    return None


def _says_in_general(sentence: str, subject: str | None) -> str | None:
    opening = _OPENS_WITH_PRESENCE.match(sentence)
    # "There is a cat" does not answer a question about a dog, but "There is one" does.
    if opening and (subject is None or opening[0].endswith(("one", "is", "are"))):
        return "yes"
    if not opening and _DENIAL.search(sentence):
        return "no"
    return "yes" if _YES.match(sentence) or (subject is None and _PRESENCE.search(sentence)) else None
