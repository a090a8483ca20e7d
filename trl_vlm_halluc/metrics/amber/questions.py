"""AMBER's discriminative part: POPE's scores, with "no" as the positive class."""

from collections.abc import Sequence
from dataclasses import replace

from trl_vlm_halluc.metrics.amber.files import Question
from trl_vlm_halluc.metrics.answers import parse_answer
from trl_vlm_halluc.metrics.pope import PopeResult, score_pope

_ATTRIBUTES = ("state", "number", "action")
GROUPS = {
    "overall": ("existence", *_ATTRIBUTES, "relation"),
    "existence": ("existence",),
    "attribute": _ATTRIBUTES,
    **{name: (name,) for name in (*_ATTRIBUTES, "relation")},
}
_OPPOSITE = {"yes": "no", "no": "yes", None: ""}


def score_questions(answers: Sequence[str], questions: Sequence[Question]) -> dict[str, PopeResult]:
    """By dimension. "overall" is given only with all of them, as it would otherwise pass for the published figure."""
    read = [parse_answer(answer, question.text) for answer, question in zip(answers, questions, strict=True)]
    answered = {question.dimension for question in questions}
    results = {}
    for name, dimensions in GROUPS.items():
        if answered.issuperset(dimensions):
            own = [row for row, question in enumerate(questions) if question.dimension in dimensions]
            opposite = score_pope(
                [_OPPOSITE[read[row]] for row in own],
                [_OPPOSITE[questions[row].label] for row in own],
                [questions[row].image for row in own],
            ).tally
            names = tuple(score.replace("yes_ratio", "no_ratio") for score in opposite.names)
            results[name] = PopeResult([read[row] for row in own], replace(opposite, names=names))
    return results
