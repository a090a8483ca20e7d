"""Captions as dependency trees, from spaCy."""

import logging
import re
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
lazy import shutil
lazy import tempfile
lazy from urllib.request import urlopen

lazy import spacy
lazy from spacy.language import Language
lazy from spacy.tokens import Doc, Token

from trl_vlm_halluc.claims.replies import blank_reasoning
from trl_vlm_halluc.errors import InputError
from trl_vlm_halluc.storage import cache_dir

logger = logging.getLogger(__name__)

PIPELINES = ("en_core_web_md", "en_core_web_lg", "en_core_web_sm")  # the first that is installed is used
_RELEASE = "en_core_web_md-3.8.0"
_LONGEST_SENTENCE = 150  # tokens. A model that loops may never end one
_MARKUP = re.compile(
    r"\x1b\[[\d;]*m|[\0-\x08\ud800-\udfff]|^[ \t]*(?:#+|[-+•>]|\d{1,2}[.)])(?=\s)|[*`|]|(?<!\w)_+|_+(?!\w)",
    re.MULTILINE,
)
_LABEL = re.compile(r"^[ \t]*(?:[\w/&'-]+ +){0,3}[\w/&'-]+ *:(?=\s)", re.MULTILINE)  # "Foreground: a dog"
_SENTENCE_END = re.compile(r"""(?<!\b[A-Z])(?<!\b[DM]r)(?<!\bSt)(?<!e\.g)(?<!i\.e)[.!?]["”')]*\s+(?=["“(]?\w)""")
# Writing that is reported with no quotation marks: "a sign that reads SALE".
_BARE_TEXT = r"\b(?:reads?|reading|says|saying|words?|text|label+ed|marked|number) +((?:[A-Z\d][\w&'-]*\b *)+)"
_QUOTATION = re.compile(
    r"""["“]((?<!\d.)[^"“”\n]{1,200}|\w[^"“”.]{1,80}\w)["”]|(?<!\w)['‘]([^'‘’\n]{1,80})['’](?!\w)|""" + _BARE_TEXT
)


class NoParser(InputError):
    """The default pipeline is not installed, and cannot be downloaded."""


@dataclass(frozen=True)
class Parse:
    """The tree of `text` without its markup, reasoning and white space, which would mislead the parser."""

    text: str
    doc: Doc
    offsets: list[int]  # where each token starts in `text`
    quotations: list[range]  # the tokens inside each pair of quotation marks

    def start(self, token: Token) -> int:
        return self.offsets[token.i]

    def end(self, token: Token) -> int:
        return self.offsets[token.i] + len(token)


def parse(text: str, pipeline: Language) -> Parse:
    plain = _MARKUP.sub(lambda mark: " " * len(mark[0]), blank_reasoning(text))
    # Marks around the whole text, or after "Caption:", quote no writing in the photo.
    matches = (match for match in _QUOTATION.finditer(plain) if not _is_the_caption(plain, match))
    quoted = [match.span(match.lastindex or 0) for match in matches]
    ends = {match.end() for match in _SENTENCE_END.finditer(plain)}
    labels = {match.end() for match in _LABEL.finditer(plain)}
    tokens = [token for token in pipeline.tokenizer(plain) if not token.is_space]
    offsets = [token.idx for token in tokens]
    starts: list[bool | int | None] = []
    previous_end, length = 0, _LONGEST_SENTENCE
    for token in tokens:
        opens = token.idx in ends and not any(start < token.idx < end for start, end in quoted)
        opens |= previous_end in labels or "\n" in plain[previous_end : token.idx] or length == _LONGEST_SENTENCE
        starts.append(opens)
        previous_end, length = token.idx + len(token), 1 if opens else length + 1
    # The parser learnt from edited prose, and takes the capitals of "A Dog Sitting On A Bench" for names.
    words = [token.text for token in tokens]
    if sum(word[0].isupper() for word in words) > 0.6 * len(words):
        words = [lower if len(lower := word.lower()) == len(word) else word for word in words]
    spaces = [plain[token.idx + len(token) :][:1].isspace() for token in tokens]
    doc = pipeline(Doc(pipeline.vocab, words, spaces, sent_starts=starts))
    _mend_verbs(doc)
    _mend_lists(doc)
    inside = [[index for index, offset in enumerate(offsets) if start <= offset < end] for start, end in quoted]
    return Parse(text, doc, offsets, [range(own[0], own[-1] + 1) for own in inside if own])


def _mend_verbs(doc: Doc) -> None:
    """The parser reads "a bird perches" as one plural noun, which its article rules out."""
    for verb in doc:
        if verb.tag_ != "NNS" or verb.dep_ != "ROOT" or len(before := list(verb.lefts)) < 2:
            continue
        *rest, noun = before
        if rest[0].lower_ in ("a", "an") and noun.tag_ == "NN" and noun.lower_ not in ("couple", "dozen", "group"):
            verb.pos_, verb.tag_, noun.dep_ = "VERB", "VBZ", "nsubj"
            for word in rest:
                word.head = noun


def _mend_lists(doc: Doc) -> None:
    """The parser often takes the dog in "a cat, a dog and a bus" for another name of the cat."""
    for item in doc:
        edge = item.left_edge
        is_set_off = item.dep_ == "appos" and edge.i and edge.nbor(-1).text == "," and edge.pos_ != "ADV"
        if is_set_off and any(own.lower_ == "and" and own.head.pos_ == "NOUN" for own in doc[item.i : item.sent.end]):
            item.dep_ = "conj"


def _is_the_caption(text: str, quotation: re.Match[str]) -> bool:
    before = text[: quotation.start()].strip().lower()
    return (not before or before.endswith(("caption:", "description:"))) and len(quotation[0].split()) > 3


@cache
def load_pipeline(name: str | None = None) -> Language:
    """A spaCy pipeline by name or folder. By default an installed English one, else its makers' release."""
    source = name or next(filter(find_spec, PIPELINES), None) or _downloaded()
    try:
        return spacy.load(source, exclude=["ner"])
    except OSError as error:
        raise InputError(f"'{source}' is no spaCy pipeline, openai:NAME or anthropic:NAME. {error}") from error


def _downloaded() -> Path:
    folder = cache_dir("parsers") / _RELEASE
    if folder.is_dir():
        return folder
    url = f"{spacy.about.__download_url__}/{_RELEASE}/{_RELEASE}-py3-none-any.whl"
    logger.info(f"Downloading spaCy's {_RELEASE} (33 MB).")
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        try:
            with urlopen(url, timeout=60) as response:
                Path(scratch, "wheel.zip").write_bytes(response.read())
            shutil.unpack_archive(Path(scratch, "wheel.zip"), scratch)
        except OSError as error:
            raise NoParser(
                f"spaCy's English model could not be downloaded from {url} ({error}). Install it with `python -m spacy "
                "download en_core_web_md`, or from conda-forge as spacy-model-en_core_web_md, or give its folder as "
                "--extractor."
            ) from error
        if not folder.is_dir():  # another process may have been quicker
            Path(scratch, PIPELINES[0], _RELEASE).rename(folder)
    return folder
