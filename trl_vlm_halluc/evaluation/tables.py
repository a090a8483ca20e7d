"""Scores side by side with their intervals, for the terminal, for JSON and for the report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from trl_vlm_halluc.metrics import Estimate, Tally, paired_differences
from trl_vlm_halluc.metrics.intervals import estimates_json

LABELS = {"chair_s": "CHAIRs", "chair_i": "CHAIRi", "cceval_s": "CCEval-s", "cceval_i": "CCEval-i", "f1": "F1"}
LABELS |= {"meteor": "METEOR", "bertscore": "BERTScore", "spice": "SPICE"}
LABELS |= {"chair": "CHAIR", "cover": "Cover", "hal": "Hal", "cog": "Cog"}
COUNTS = {"length": "words", "objects": "a caption"}  # the means that are not rates, with their units


@dataclass(frozen=True)
class ScoreTable:
    """Each system's scores, and the paired difference of each from the first."""

    title: str
    images: int
    scores: dict[str, dict[str, Estimate]]
    differences: dict[str, dict[str, Estimate]]
    rates: bool  # shown in percent
    decimals: int = 1

    @classmethod
    def of(cls, title: str, tallies: Mapping[str, Tally], rates: bool = True, decimals: int = 1) -> ScoreTable:
        (_, baseline), *others = tallies.items()
        differences = {system: paired_differences(baseline, tally) for system, tally in others}
        scores = {system: tally.intervals() for system, tally in tallies.items()}
        return cls(title, len(baseline.image_ids), scores, differences, rates, decimals)

    @property
    def names(self) -> list[str]:
        return list(next(iter(self.scores.values())))

    def label(self, name: str) -> str:
        unit = COUNTS.get(name, "%") if self.rates else None
        return LABELS.get(name, name.replace("_", " ")) + (f" ({unit})" if unit else "")

    def numbers(self, name: str, estimate: Estimate, signed: bool = False) -> list[str]:
        scale = 100 if self.rates and name not in COUNTS else 1
        return [f"{scale * number:{'+' if signed else ''}z.{self.decimals}f}" for number in estimate]

    def summary(self) -> dict[str, Any]:
        return {
            "images": self.images,
            "scores": {system: estimates_json(scores) for system, scores in self.scores.items()},
            "differences": {system: estimates_json(scores) for system, scores in self.differences.items()},
        }

    def __str__(self) -> str:
        if len(self.differences) > 1:
            return self._titled(self._stacked())
        columns = [["", *map(self.label, self.names)]]
        for system, scores in self.scores.items():
            columns.append([system, *(self._cell(name, score) for name, score in scores.items())])
            if changes := self.differences.get(system):
                columns.append(["difference", *(self._cell(name, change, True) for name, change in changes.items())])
        return self._titled(list(zip(*columns, strict=True)))

    def by_system(self, names: Sequence[str]) -> str:
        """A row a system, for when there are many. Each after the first has its differences under it."""
        rows = [["", *map(self.label, names)]]
        for system, scores in self.scores.items():
            rows.append([system, *(self._cell(name, scores[name]) for name in names)])
            if changes := self.differences.get(system):
                rows.append(["  difference", *(self._cell(name, changes[name], True) for name in names)])
        return self._titled(rows)

    def _stacked(self) -> list[list[str]]:
        """Differences under the scores, since beside them they would make the table too wide for a terminal."""
        rows = [["", *self.scores]]
        for name in self.names:
            changes = (self._cell(name, own[name], True) for own in self.differences.values())
            rows.append([self.label(name), *(self._cell(name, own[name]) for own in self.scores.values())])
            rows.append(["  difference", "", *changes])
        return rows

    def _titled(self, rows: Sequence[Sequence[str]]) -> str:
        legend = "; * the paired difference from the first excludes 0" if self.differences else ""
        return "\n".join([f"{self.title}, {self.images} images [95% interval{legend}]", *aligned(rows)])

    def _cell(self, name: str, estimate: Estimate, signed: bool = False) -> str:
        value, low, high = self.numbers(name, estimate, signed)
        return f"{value:>5} [{low}, {high}]" + (" *" if signed and estimate.excludes_zero else "")


def claims_table(verifier: str, tallies: Mapping[str, Tally]) -> ScoreTable:
    return ScoreTable.of(f"Claims a caption, judged by {verifier}", tallies, rates=False, decimals=2)


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["   ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows]
