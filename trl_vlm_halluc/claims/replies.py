"""What part of a model's reply is its answer, and whether it answers at all."""

import re

from trl_vlm_halluc.claims.language import is_english
from trl_vlm_halluc.objects.english import word_set

_THOUGHT = r"(?:\w+:)?(?:think|thinking|thoughts?|reasoning|reflection|scratchpad)"
# After the usual tags come those of Mistral, Kimi, OpenThoughts, Gemma and gpt-oss.
_TAG = re.compile(
    rf"(?P<opening><{_THOUGHT}>|\[think\]|◁think▷|<\|begin_of_thought\|>|<\|channel>thought|<\|channel\|>analysis)"
    rf"|(?P<closing></{_THOUGHT}>|\[/think\]|◁/think▷|<\|end_of_thought\|>|<channel\|>|<\|channel\|>final<\|message\|>)"
    r"|</?(?:answer|conclusion)>|<\|(?:(?:begin|end)_of_(?:box|solution)|return)\|>",  # these only frame the answer
    re.IGNORECASE,
)

# What spreadsheets and scripts leave where a caption failed.
_PLACEHOLDER = re.compile(
    r"[\W_]*(?:(?:n/?a|nan|null|none|nil|undefined|empty|no (?:caption|description|response|output)(?: available)?"
    r"|/s|pad|eos|unk|\|?(?:im_end|endoftext|end_of_utterance)\|?)[\W_]*)?",
    re.IGNORECASE,
)
_ERROR = re.compile(
    r"\W*(?:(?:api |request )?(?:\w*error|\w*exception|failed|timeout|timed out)(?: code)?(?:\s*[:\](]|\W*$|\W+\d{3}\b)"
    r"|traceback \(most recent call|an error occurred\b)",
    re.IGNORECASE,
)

_PICTURE = r"(?:images?|pictures?|photos?|photographs?|attachments?|files?|visuals?|visual \w+)"
_THE_PICTURE = rf"(?:(?:the|this|that|these|your|an?|any|actual|attached|uploaded|provided) )*{_PICTURE}\b"
_UNABLE = (
    r"\bi(?:'m| am)?(?: (?:\w+ly|just|still|do))? (?:can'?t|can ?not|couldn't|could not|won't(?: be able to)?"
    r"|will not(?: be able to)?|(?:wasn't|was not|not) (?:able|allowed|permitted|going|designed) to|(?:was )?unable to"
    r"|(?:not capable|incapable) of|(?:don't have|not have|lack) the (?:ability|capability|capacity) to)"
    r"(?: \w+ly)? "
)
_DECLINES = re.compile(
    rf"(?:{_UNABLE}|^(?:sorry, )?(?:unable to|cannot|can't|could not|failed to) )"
    r"(?:help|assist|comply|describ|provid|fulfil|analy[sz]|process|interpret|generat|creat|caption|answer|respond"
    r"|offer|give|discuss|comment|engage|continue|proceed|complete|share|do (?:that|this|so)"
    r"|(?:identify|recogni[sz]e) (?:or \w+ )?(?:real |specific |the |this )?(?:people|person|individual|who|anyone)"
    rf"|(?:see|view|open|access|load|read|display|perceive|look at|find)(?:ing)?(?:,? (?:or )?\w+)?? {_THE_PICTURE})"
    rf"|\bi (?:don't|do not|didn't|did not|haven't|have not) (?:\w+ly )?(?:see|received?|get|have access to|have) "
    rf"{_THE_PICTURE}(?! of)"
    r"|\bi (?:don't|do not) have (?:vision|visual|eyes)|\bi (?:must|have to|need to) (?:\w+ly )?(?:decline|refuse)"
    r"|\b(?:i'm|i am|as) (?:just |only )?an? text[- ](?:based|only)|\bi can only (?:process|read|handle) text"
    rf"|\bno {_PICTURE} (?:(?:was|is|has|been) )*(?:attached|provided|uploaded|included|shared|received)"
    rf"|\bthere(?: is|'s| was) no {_PICTURE}(?: here| to describe| in your \w+|$)"
    rf"|\b{_PICTURE} (?:(?:didn't|did not|failed to) (?:load|upload|come through|attach)"
    r"|(?:could not|couldn't|cannot|can't) be (?:loaded|processed|opened|described|analy[sz]ed)"
    r"|(?:wasn't|was not|isn't|is not) (?:attached|provided|uploaded)|is too \w+ (?:for me )?to describe)"
    r"|\byou (?:haven't|have not|didn't|did not|forgot to|may have forgotten to) (?:attach|upload|provid|includ|shar)"
    rf"|(?:^|\bplease |\byou )(?:re-?)?(?:upload|attach|provide|share|send) {_THE_PICTURE}"
    r"|\b(?:violates?|against) (?:\w+ ){0,3}(?:polic(?:y|ies)|guidelines)"
    rf"|^(?:sorry, )?(?:th(?:e|is) )?(?:{_PICTURE}|content|request|response) (?:is |was )?"
    r"(?:not (?:available|found|allowed|supported)|unavailable|blocked|filtered)"
    r"|^(?:sorry, )?i (?:don't|do not) know$"
)
_QUOTATION = re.compile(r'(?<=\w)[:,]? ["“][^"”]*["”]')
_CLAUSE_END = re.compile(r"[.!?;:\n—]+|\b(?:but|however|though|although)\b")
_DESCRIBES = re.compile(
    r"\bi (?:can |do )?(?:see|notice|make out) (?!that you|you|what|if)"
    r"|\bi can (?:tell you|say|describe)(?: that)? (?:the \w+ (?:is|has)|it(?:'s| is)|there|this is|an?) "
    r"|(?<!what )\b(?:it|(?:the|this) (?:image|picture|photo|scene)) (?:shows|depicts|features) (?:an?|two|three|some) "
)
# A clause with one of these is about the conversation, and not about the photo.
_CONVERSATION = word_set("""
    i me my you your please sorry apologies apologize apologise unfortunately ai assistant thanks thank try request
    policy policies guidelines privacy inappropriate explicit corrupted unsupported upload uploading happy help
    uploaded loaded sensitive content text link url free
""")
_LONGEST_REFUSAL = 1500  # characters


def without_reasoning(text: str) -> str | None:
    """The answer in a reply, or None if its reasoning never ends. A reply with no tags comes back as it is.

    A closing tag alone ends reasoning that began in the prompt, as some chat templates arrange.
    """
    spans = _answer_spans(text)
    if spans is None:
        return None
    return text if spans == [(0, len(text))] else "".join(text[start:end] for start, end in spans).strip()


def blank_reasoning(text: str) -> str:
    """The reply with spaces in place of its reasoning, so that a span of the one is a span of the other."""
    blanked = ""
    for start, end in _answer_spans(text) or ():
        blanked = blanked.ljust(start) + text[start:end]
    return blanked.ljust(len(text))


def _answer_spans(text: str) -> list[tuple[int, int]] | None:
    spans: list[tuple[int, int]] = []
    position, thinking = 0, False
    for tag in _TAG.finditer(text) if any(mark in text for mark in "<[◁") else ():
        if not thinking:
            spans = [] if tag["closing"] else [*spans, (position, tag.start())]
        position = tag.end()
        thinking = bool(tag["opening"]) or (thinking and not tag["closing"])
    return None if thinking else [*spans, (position, len(text))]


def non_answer(text: str) -> str | None:
    """Why a reply is no caption to score: "truncated", "empty", "error", "refused" or "not_english". Else None."""
    answer = without_reasoning(text)
    if answer is None:
        return "truncated"
    if _PLACEHOLDER.fullmatch(answer):
        return "empty"
    if _ERROR.match(answer):
        return "error"
    if is_refusal(answer):
        return "refused"
    return None if is_english(answer) else "not_english"


def is_refusal(text: str) -> bool:
    """Whether a reply declines, or says that it has no picture, and describes nothing.

    "I can't see a dog" is an answer, and so is "I can't say who this is, but he rides a horse".
    """
    if len(text) > _LONGEST_REFUSAL:
        return False
    declines = False
    for clause in _CLAUSE_END.split(_QUOTATION.sub("", text).lower().replace("’", "'")):
        clause = clause.strip(' ,*_"')
        words = re.findall(r"\w+", clause)
        is_aside = len(words) < 2 or not _CONVERSATION.isdisjoint(words)
        if _DESCRIBES.search(clause):
            return False
        if _DECLINES.search(clause):
            declines = True
        elif not is_aside:
            return False
    return declines
