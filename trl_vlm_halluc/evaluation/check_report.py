"""`check`'s report: one file with nothing to fetch, which draws its captions a page at a time."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any

from tqdm.auto import tqdm

from trl_vlm_halluc.claims import CheckedCaption, Kind, Verdict
from trl_vlm_halluc.clients.api import encode_jpeg
from trl_vlm_halluc.evaluation.pages import render
lazy from trl_vlm_halluc.evaluation.checking import CheckResult

LARGE_PHOTOS = 300  # the worst ones. The rest are small, so that thousands still make a file that opens
_WORST_FIRST = (Verdict.FALSE, Verdict.UNSURE, Verdict.TRUE)


def check_page(result: CheckResult, images: Sequence[Any]) -> str:
    """`images` has the path of each caption's photo."""
    ranked = sorted(zip(result.captions, images, strict=True), key=lambda pair: -_badness(pair[0]))
    ranks = {image: rank for rank, image in enumerate(dict.fromkeys(image for _, image in ranked))}

    def thumbnail(image: Any) -> str:
        return encode_jpeg(image, *((480, 70) if ranks[image] < LARGE_PHOTOS else (200, 55)))

    with ThreadPoolExecutor(4) as pool:
        photos = list(tqdm(pool.map(thumbnail, ranks), "Writing the report", len(ranks), unit="photo", delay=2))
    rows = [_row(caption) | {"photo": ranks[image]} for caption, image in ranked]
    return render("check.html.jinja", result=result, kinds=list(Kind), data={"photos": photos, "rows": rows})


def _badness(caption: CheckedCaption) -> float:
    """How many of its flagged claims are expected to be false."""
    return sum(claim.p_false or 0 for claim in caption.distinct(Verdict.FALSE))


def _row(caption: CheckedCaption) -> dict[str, Any]:
    """Claims overlap, so the text goes in pieces, each with the claims that cover it, worst first."""
    claims = sorted(caption.claims, key=lambda own: (_WORST_FIRST.index(own.verdict), -(own.p_false or 0)))
    edges = sorted({0, len(caption.caption), *(edge for own, _, _ in claims for edge in (own.start, own.end))})
    pieces = [
        [caption.caption[start:end], *(i for i, (own, _, _) in enumerate(claims) if own.start <= start < own.end)]
        for start, end in pairwise(edges)
    ]
    return {
        "id": str(caption.image_id),
        "pieces": pieces,
        "claims": [[own.statement, own.kind, p_false, verdict] for own, p_false, verdict in claims],
        "fixed": caption.fixed,
        "skipped": caption.skipped,
    }
