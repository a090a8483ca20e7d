"""Captions that say nothing of their photo would score as faultless, so every measure leaves them out."""

import logging
from collections.abc import Hashable, Mapping, Sequence

from trl_vlm_halluc.claims.replies import non_answer, without_reasoning
from trl_vlm_halluc.errors import InputError, listed

logger = logging.getLogger(__name__)


def report_non_answers(image_ids: Sequence[Hashable], reasons: Sequence[str | None], what: str = "captions") -> None:
    """Warn of the captions that have a reason to be left out. If that is all of them, there is nothing to score."""
    names = [f"{image_id} ({reason})" for image_id, reason in zip(image_ids, reasons, strict=True) if reason]
    if names and len(names) == len(reasons):
        raise InputError(f"None of the {len(names)} {what} describes its image in English: {listed(names)}.")
    if names:
        logger.warning(f"{len(names)} of {len(reasons)} {what} are non-answers, and are left out: {listed(names)}.")


def split_answers[Id: Hashable](
    captions: Mapping[Id, str], what: str = "captions"
) -> tuple[dict[Id, str], dict[Id, str]]:
    """The captions to score, without their reasoning, and the reason for leaving out each of the others."""
    reasons = {key: non_answer(caption) for key, caption in captions.items()}
    report_non_answers(list(reasons), list(reasons.values()), what)
    answers = {key: without_reasoning(caption) or "" for key, caption in captions.items() if not reasons[key]}
    return answers, {key: reason for key, reason in reasons.items() if reason}
