"""Responses by AMBER's ids, to the scores of both its parts."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from trl_vlm_halluc.errors import InputError, listed
from trl_vlm_halluc.metrics.amber.descriptions import Match, match_description, tally_descriptions
from trl_vlm_halluc.metrics.amber.files import AmberData, load_amber
from trl_vlm_halluc.metrics.amber.questions import score_questions
from trl_vlm_halluc.metrics.amber.words import Words
from trl_vlm_halluc.metrics.intervals import Tally
from trl_vlm_halluc.metrics.non_answers import split_answers
from trl_vlm_halluc.metrics.pope import PopeResult
from trl_vlm_halluc.storage import StrPath


@dataclass(frozen=True)
class AmberResult:
    matches: dict[int, Match]  # of each description that was scored
    generative: Tally | None
    non_answers: dict[int, str]  # why each other description was not
    discriminative: dict[str, PopeResult]  # by dimension
    inexact_answers: int  # those other than "Yes" and "No", which the published script counts as wrong
    missing: int

    def summary(self) -> dict[str, Any]:
        """What `score amber --json` prints."""
        return {
            **(self.generative.summary() if self.generative else {}),
            "non_answers": dict(Counter(self.non_answers.values())),
            "discriminative": {name: result.summary() for name, result in self.discriminative.items()},
            "inexact_answers": self.inexact_answers,
            "missing": self.missing,
        }


def score_amber(
    responses: Mapping[Any, str], data: AmberData | StrPath | None = None, *, partial: bool = False
) -> AmberResult:
    """Score the descriptions, the answers or both.

    Args:
        responses: The model's text for each of AMBER's ids.
        data: The folder of AMBER's files. By default they are downloaded.
        partial: Allow the descriptions, or a dimension of the questions, to be answered only in part.
    """
    if not responses:
        raise InputError("There are no responses to score.")
    data = load_amber(data)
    if unknown := [key for key in responses if key not in data.descriptions and key not in data.questions]:
        raise InputError(f"{len(unknown)} of the responses have ids that are not AMBER's: {listed(unknown)}.")
    if not_text := [key for key, text in responses.items() if not isinstance(text, str)]:
        raise InputError(f"The responses with these ids are not text: {listed(not_text)}.")
    parts = dict.fromkeys(data.descriptions, "generative") | {key: own.dimension for key, own in data.questions.items()}
    begun = {parts[key] for key in responses}
    missing = [key for key, part in parts.items() if part in begun and key not in responses]
    if missing and not partial:
        raise InputError(
            f"The responses are incomplete. {len(missing)} ids are missing: {listed(missing)}. "
            f"To score the {len(responses)} that are there, give --partial."
        )

    captions, non_answers = split_answers({key: responses[key] for key in data.descriptions if key in responses})
    words = Words(data.vocabulary)
    matches = {key: match_description(text, data.descriptions[key], data, words) for key, text in captions.items()}
    answers = {key: responses[key] for key in data.questions if key in responses}
    return AmberResult(
        matches=matches,
        generative=tally_descriptions(list(matches.values())) if matches else None,
        non_answers=non_answers,
        discriminative=score_questions(list(answers.values()), [data.questions[key] for key in answers]),
        inexact_answers=sum(answer not in ("Yes", "No") for answer in answers.values()),
        missing=len(missing),
    )
