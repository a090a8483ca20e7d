"""One HTML file, with no script and nothing to fetch."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from trl_vlm_halluc.evaluation.comparison import Comparison, scored_captions
from trl_vlm_halluc.evaluation.pages import render
from trl_vlm_halluc.storage import StrPath

TOP_CLASSES = 15
GALLERY_PHOTOS = 100


def write_report(comparison: Comparison, path: StrPath, *, overwrite: bool = False) -> None:
    """Write the scores, the classes invented most, and photos beside captions with their objects marked."""
    comparison.output(path, overwrite).write(report_page(comparison))


def report_page(comparison: Comparison) -> str:
    captions = {name: scored_captions(own, comparison.image_ids) for name, own in comparison.evaluations.items()}
    invented = {name: Counter(c for photo in own for c in photo["invented"]) for name, own in captions.items()}
    thumbnails = next(iter(comparison.evaluations.values())).thumbnails
    shown, gallery = gallery_ids(comparison), dict[str, Any]()
    for name, own in captions.items():
        for photo in own:
            if (key := str(photo["image_id"])) in shown:
                item = gallery.setdefault(key, {"jpeg": thumbnails.get(photo["digest"]), "captions": {}})
                item["captions"].setdefault(name, []).append(photo)
    points = [point for curve in comparison.curves.values() for point in curve.points]
    return render(
        "report.html.jinja",
        comparison=comparison,
        classes=[name for name, _ in sum(invented.values(), Counter()).most_common(TOP_CLASSES)],
        invented=invented,
        most_invented=max((count for counts in invented.values() for count in counts.values()), default=0),
        gallery=gallery,
        pieces=_pieces,
        ticks=lambda name: _ticks([100 * point[name] for point in points]),
    )


def gallery_ids(comparison: Comparison) -> set[str]:
    """The photos that have thumbnails. With none, those with the lowest digests, which are a fair sample."""
    first = next(iter(comparison.evaluations.values()))
    digests = {str(photo["image_id"]): photo["digest"] for photo in scored_captions(first, comparison.image_ids)}
    pictured = {key for key, digest in digests.items() if digest in first.thumbnails}
    return pictured or set(sorted(digests, key=digests.__getitem__)[:GALLERY_PHOTOS])


def _ticks(percents: Sequence[float]) -> range:
    """Round numbers that span these."""
    low, high = min(percents), max(percents)
    step = next(step for step in (1, 2, 5, 10, 20) if high - low <= 6 * step)
    first = step * math.floor(low / step)
    return range(first, max(step * math.ceil(high / step), first + step) + 1, step)


def _pieces(photo: Mapping[str, Any]) -> Iterator[tuple[str, str | None]]:
    """The caption in order, as (text, the class that it names or None)."""
    caption, position = photo["caption"], 0
    for mention in photo["mentions"]:
        start, end = max(mention["start"], position), max(mention["end"], position)
        yield caption[position:start], None
        yield caption[start:end], mention["name"]
        position = end
    yield caption[position:], None
