"""The result of `router eval`, as text and as JSON."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from trl_vlm_halluc.evaluation.tables import ScoreTable, aligned

FORMAT_VERSION = 1
_SHOWN = ("accuracy", "precision", "recall", "f1", "chair_s", "chair_i", "length")
_COSTS = {
    "added_seconds": "added s",
    "added_tflops": "added TFLOPs",
    "seconds": "s",
    "ms_per_token": "ms a token",
    "tflops": "TFLOPs",
}


@dataclass(frozen=True)
class RouterReport:
    settings: dict[str, Any]
    pope: dict[str, ScoreTable]  # by setting
    chair: ScoreTable | None
    judge: ScoreTable | None
    costs: dict[str, dict[str, float | None]]  # by row, for one caption
    best_fixed: str
    choices: dict[str, int]  # how often the router chose each prompt
    notes: list[str]

    def summary(self) -> dict[str, Any]:
        """What `results.json` holds. Rates are fractions."""
        return {
            "format_version": FORMAT_VERSION,
            **vars(self),
            "pope": {name: table.summary() for name, table in self.pope.items()},
            "chair": self.chair and self.chair.summary(),
            "judge": self.judge and self.judge.summary(),
        }

    def __str__(self) -> str:
        tables = [table for table in (*self.pope.values(), self.chair) if table]
        parts = [table.by_system([name for name in table.names if name in _SHOWN]) for table in tables]
        if self.judge:
            parts.append(self.judge.by_system(self.judge.names))
        if self.costs:
            parts.append(_cost_table(self.costs))
        chosen = ", ".join(f"{name} {count}" for name, count in self.choices.items())
        parts.append(
            f"The best fixed prompt on the training pictures was {self.best_fixed}. The router chose: {chosen}."
        )
        return "\n\n".join([*parts, *self.notes])


def _cost_table(costs: Mapping[str, Mapping[str, float | None]]) -> str:
    rows: list[Sequence[str]] = [["", *_COSTS.values()]]
    rows += [[name, *("-" if row[key] is None else f"{row[key]:.3f}" for key in _COSTS)] for name, row in costs.items()]
    return "\n".join(["The cost of one caption, with nothing cached", *aligned(rows)])
