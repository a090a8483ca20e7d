"""From a probability to a verdict, and what a checked caption holds."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from trl_vlm_halluc.claims.claim import Claim, Verdict

DEFAULT_STRICTNESS = 0.5
FALSE_FROM = 0.32  # at the default strictness. benchmarks/calibrate.py prints what it catches and what it costs
TRUE_BELOW = 0.2
_UNKNOWN = 0.5


def false_from(strictness: float) -> float:
    """The probability from which a claim is false. Strictness scales its odds: 0 needs certainty, and 1 any doubt."""
    lenient, strict = FALSE_FROM * (1 - strictness), (1 - FALSE_FROM) * strictness
    return lenient / (lenient + strict)


def verdict_of(p_false: float | None, strictness: float = DEFAULT_STRICTNESS) -> Verdict:
    if p_false is None:
        return Verdict.UNSURE
    if p_false > 0 and p_false >= false_from(strictness):
        return Verdict.FALSE
    return Verdict.TRUE if p_false < TRUE_BELOW else Verdict.UNSURE


class CheckedClaim(NamedTuple):
    claim: Claim
    p_false: float | None  # None where no verifier could tell
    verdict: Verdict

    def row(self) -> dict[str, Any]:
        fields = {name: getattr(self.claim, name) for name in ("start", "end", "kind", "statement")}
        if self.p_false is None:
            return fields | {"p_false": _UNKNOWN, "verdict": self.verdict, "unchecked": True}
        return fields | {"p_false": self.p_false, "verdict": self.verdict}


@dataclass(frozen=True, slots=True)
class CheckedCaption:
    image_id: Any  # as the user wrote it
    caption: str
    fixed: str
    claims: list[CheckedClaim]
    skipped: str | None = None  # why it has no claims: a non-answer's reason, or "unreadable"

    def distinct(self, verdict: Verdict) -> list[CheckedClaim]:
        """The claims with this verdict. One that is made twice counts once."""
        return list({own.claim.statement: own for own in self.claims if own.verdict is verdict}.values())

    def row(self) -> dict[str, Any]:
        """As a line of `check`'s output."""
        row = {"image_id": self.image_id, "caption": self.caption, "fixed": self.fixed}
        return (
            row
            | {"claims": [claim.row() for claim in self.claims]}
            | ({"skipped": self.skipped} if self.skipped else {})
        )
