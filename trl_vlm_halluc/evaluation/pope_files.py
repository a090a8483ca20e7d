"""Which answers of a file belong to which POPE questions. One file may hold several settings, which share their ids."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path

from trl_vlm_halluc.data import ImageId, Question, read_questions
from trl_vlm_halluc.data.ids import repeated, require_unique
from trl_vlm_halluc.data.records import Answer
from trl_vlm_halluc.errors import InputError, listed
from trl_vlm_halluc.metrics import POPE_SETTINGS, asked_object
from trl_vlm_halluc.metrics.answers import parse_label
from trl_vlm_halluc.objects import load_vocabulary
from trl_vlm_halluc.storage import StrPath

logger = logging.getLogger(__name__)

# LLaVA's llava_pope_test.jsonl adds 0, 1 or 2 times this to the ids of these settings.
_LLAVA_OFFSET = 10_000_000
_LLAVA_SETTINGS = {0: "adversarial", 1: "random", 2: "popular"}

type Rows = Sequence[tuple[ImageId, Answer]]
type Answers = dict[ImageId, Answer]
type Questions = dict[ImageId, Question]


def join_questions(rows: Rows, path: StrPath, files: Sequence[StrPath]) -> dict[str, tuple[Questions, Answers]]:
    """Each question file's questions and the answers of its setting, by the file's name without its suffix."""
    if twice := repeated(Path(file).stem for file in files):
        raise InputError(f"Two question files are called {listed(twice)}. Rename one.")
    sets = {file: read_questions(file) for file in files}
    ids = {key for asked in sets.values() for key in asked}
    if len(rows) == len(ids) == sum(map(len, sets.values())) and ids == dict(rows).keys():
        parts = {"": dict(rows)}  # the questions' ids tell the settings apart
    else:
        parts = _parts(rows, path, offsets=all(isinstance(key, int) and key < _LLAVA_OFFSET for key in ids))

    joined = {}
    scored_as: dict[str, dict[ImageId, str]] = defaultdict(dict)
    for file, asked in sets.items():
        name = _part_for(asked, file, parts, path)
        _check(asked, file, parts[name], path)
        # Answers that do not repeat their questions would otherwise pass for those of every setting.
        if any(_differ(scored_as[name].setdefault(key, own.text), own.text) for key, own in asked.items()):
            raise InputError(f"{path} has no answers of their own for {file}: its ids belong to another question file.")
        joined[Path(file).stem] = asked, parts[name]
    return joined


def join_own_labels(rows: Rows, path: StrPath) -> dict[str, tuple[Questions, Answers]]:
    """The same for a file that holds its labels, by the names that it gives its settings."""
    if bare := [key for key, answer in rows if parse_label(answer.label) is None]:
        raise InputError(f"{path} has no yes-or-no label for the question ids {listed(bare)}. Give --questions.")
    if not all(answer.image for _, answer in rows):
        logger.warning(f"{path} does not name its photos, so the intervals resample questions, not photos.")
    return {
        name or Path(path).stem: (
            {key: Question(own.image or None, own.question, own.label) for key, own in given.items()},
            given,
        )
        for name, given in _parts(rows, path, offsets=True).items()
    }


def _parts(rows: Rows, path: StrPath, offsets: bool) -> dict[str, Answers]:
    """The answers of each setting. With `offsets`, LLaVA's are taken off the ids."""
    numbers = [key for key, _ in rows if isinstance(key, int)]
    blocks = {number // _LLAVA_OFFSET for number in numbers}
    is_llava = offsets and len(numbers) == len(rows) and {0} != blocks <= _LLAVA_SETTINGS.keys()
    is_lmms_eval = len(numbers) == len(rows) and all(answer.doc_id.isdecimal() for _, answer in rows)
    if is_lmms_eval:  # each process logs its own share, so the lines are not in the data set's order
        require_unique((answer.doc_id for _, answer in rows), path, "doc ids")
        rows = sorted(rows, key=lambda row: int(row[1].doc_id))

    parts, run = defaultdict(list), 1
    for index, (key, answer) in enumerate(rows):
        # VLMEvalKit asks a question once, and lists all the settings that have it.
        names = [name.strip() for name in answer.setting.lower().split(",")]
        unnamed = ""
        if is_llava:
            block, key = divmod(int(key), _LLAVA_OFFSET)
            unnamed = _LLAVA_SETTINGS[block]
        elif is_lmms_eval:  # it may log no setting, but each one's ids start again
            run += index > 0 and int(key) <= int(rows[index - 1][0])
            unnamed = f"part_{run}"
        for name in names if set(names) <= set(POPE_SETTINGS) else [unnamed]:
            parts[name].append((key, answer))
    if "" in parts and len(parts) > 1:
        raise InputError(
            f"{path} gives some answers a setting ({listed(POPE_SETTINGS)}), but not those with the question ids "
            f"{listed(key for key, _ in parts[''])}."
        )
    for own in parts.values():
        require_unique((key for key, _ in own), path, "question ids")
    return {name: dict(own) for name, own in sorted(parts.items())}


def _part_for(asked: Questions, file: StrPath, parts: Mapping[str, Answers], path: StrPath) -> str:
    """The part whose prompts ask these questions. Where prompts do not tell, the file's name does."""
    named = [setting for setting in POPE_SETTINGS if setting in Path(file).stem.lower()]
    fits = {}
    for name, given in parts.items():
        prompts = [(given[key].question, own.text) for key, own in asked.items() if key in given]
        if prompts and (
            any(prompt for prompt, _ in prompts) or not named or name in named or name not in POPE_SETTINGS
        ):
            fits[name] = _agreement(prompts), name in named
    best = [name for name, fit in fits.items() if fit == max(fits.values())]
    if len(best) == 1:
        return best[0]
    if len(parts) == 1 and not any(key in given for given in parts.values() for key in asked):
        return next(iter(parts))  # for `_check` to name the missing ids
    raise InputError(
        f"{path} holds answers for {listed(parts)}, and neither its prompts nor the name of {file} "
        "show that one of these belongs to that file."
    )


def _agreement(pairs: Iterable[tuple[str, str]]) -> float:
    same = [bool(prompt) and _subject(prompt) == _subject(question) for prompt, question in pairs]
    return sum(same) / len(same)


def _check(asked: Questions, file: StrPath, given: Answers, path: StrPath) -> None:
    has_labels = all(parse_label(answer.label) for answer in given.values())
    advice = " To score it by the labels that it holds, leave out --questions." if has_labels else ""
    # POPE's sets share their ids, so only the questions that the file repeats tell them apart.
    if others := [key for key, own in asked.items() if key in given and _differ(given[key].question, own.text)]:
        raise InputError(
            f"{path} answers another set of questions than {file}, or another revision of it: {len(others)} of its "
            f"prompts ask about another object. Question ids: {listed(others)}.{advice}"
        )
    if missing := [key for key in asked if key not in given]:
        raise InputError(
            f"{path} is incomplete: it answers {len(asked) - len(missing)} of the {len(asked)} questions in "
            f"{file}. {len(missing)} question ids are missing: {listed(missing)}.{advice}"
        )


@lru_cache(maxsize=4096)
def _subject(question: str) -> str:
    return asked_object(question) or ""


@lru_cache(maxsize=16384)
def _differ(prompt: str, question: str) -> bool:
    """Whether the two ask about different classes. A typo makes no class, and so no difference."""
    subjects = {_subject(prompt), _subject(question)} - {""}
    return len(subjects) == 2 and len({load_vocabulary().canonical(name) for name in subjects} - {None}) == 2
