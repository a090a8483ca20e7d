"""False and true claims a caption, and how much of the text no verdict covers."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from trl_vlm_halluc.claims.claim import Kind, Verdict
from trl_vlm_halluc.claims.replies import blank_reasoning
from trl_vlm_halluc.claims.verdicts import CheckedCaption
from trl_vlm_halluc.metrics.intervals import Tally
from trl_vlm_halluc.metrics.text import WORD
from trl_vlm_halluc.objects.english import FUNCTION_WORDS

_BY_KIND = [(verdict, kind) for verdict in (Verdict.FALSE, Verdict.TRUE) for kind in Kind]


def claim_counts(captions: Sequence[CheckedCaption]) -> Tally:
    """Means a caption, in all and by kind. A skipped caption claims nothing, and is left out of them."""
    counts = [
        Counter((verdict, own.claim.kind) for verdict in Verdict for own in caption.distinct(verdict))
        for caption in captions
    ]
    counted = np.array([not caption.skipped for caption in captions])
    totals = {
        f"{verdict}_claims": [sum(own[verdict, kind] for kind in Kind) for own in counts]
        for verdict in (Verdict.FALSE, Verdict.TRUE, Verdict.UNSURE)
    }
    totals |= {f"{verdict}_{kind}": [own[verdict, kind] for own in counts] for verdict, kind in _BY_KIND}
    ratios = {name: (np.array(values), counted) for name, values in totals.items()}
    return Tally.of([caption.image_id for caption in captions], ratios)


def unchecked_share(captions: Sequence[CheckedCaption]) -> float:
    """The share of the words, "the", "is" and their like aside, that lie in no claim that a verifier judged."""
    unchecked = total = 0
    for caption in captions:
        judged = {i for claim, p, _ in caption.claims if p is not None for i in range(claim.start, claim.end)}
        for word in WORD.finditer(blank_reasoning(caption.caption)):
            if word[0].lower() not in FUNCTION_WORDS:
                total += 1
                unchecked += word.start() not in judged
    return unchecked / total if total else 0.0
