"""POPE: ask whether objects are in each photo, in each of its settings."""

from collections.abc import Mapping, Sequence
from typing import Any

import datasets

from trl_vlm_halluc.data import ImageId
from trl_vlm_halluc.evaluation.benchmarks.base import Answers, Benchmark, Scores, answer_text
from trl_vlm_halluc.evaluation.questions import question_sets
from trl_vlm_halluc.metrics import PopeResult, score_pope
from trl_vlm_halluc.storage import StrPath


class Pope(Benchmark):
    def __init__(self, dataset: datasets.Dataset, source: bool | StrPath | Sequence[StrPath], seed: int) -> None:
        self.questions, self.notes = question_sets(dataset, source, seed)

    def score(self, captions: Mapping[ImageId, str], answers: Answers) -> Scores:
        results = {name: score_setting(rows, answers) for name, rows in self.questions.items()}
        records = {}
        for name, rows in self.questions.items():
            records[f"pope_{name}_questions.jsonl"] = rows
            records[f"pope_{name}_answers.jsonl"] = [_answer_row(row, answers) for row in rows]
        return Scores(
            {"pope": {name: result.summary() for name, result in results.items()}},
            questions={name: result.tally for name, result in results.items()},
            records=records,
        )


def score_setting(rows: Sequence[Mapping[str, Any]], answers: Answers) -> PopeResult:
    texts = [answer_text(answers[row["image"], row["text"]]) for row in rows]
    return score_pope(texts, *([row[key] for row in rows] for key in ("label", "image", "text")))


def _answer_row(question: Mapping[str, Any], answers: Answers) -> dict[str, Any]:
    reply = answers[question["image"], question["text"]]
    asked = {"question_id": question["question_id"], "prompt": question["text"]}
    return asked | {"text": answer_text(reply), "status": reply.status}
