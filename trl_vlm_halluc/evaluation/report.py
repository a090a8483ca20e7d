"""One HTML file, with no script and nothing to fetch."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from trl_vlm_halluc.evaluation.comparison import Comparison
from trl_vlm_halluc.evaluation.pages import render
from trl_vlm_halluc.storage import Output, StrPath

TOP_CLASSES = 15


def write_report(comparison: Comparison, path: StrPath, *, overwrite: bool = False) -> None:
    """Write the scores, the classes invented most, and photos beside captions with their objects marked."""
    evaluations = comparison.evaluations.values()
    output = Output(path, "compare", inputs=[evaluation.folder for evaluation in evaluations], overwrite=overwrite)
    output.claim({"evaluations": [evaluation.settings for evaluation in evaluations]}).write(report_page(comparison))


def report_page(comparison: Comparison) -> str:
    photos = {
        name: {key: photo for photo in evaluation.photos if (key := str(photo["image_id"])) in comparison.image_ids}
        for name, evaluation in comparison.evaluations.items()
    }
    invented = {name: Counter(c for photo in own.values() for c in photo["invented"]) for name, own in photos.items()}
    first = next(iter(comparison.evaluations))
    thumbnails = comparison.evaluations[first].thumbnails
    gallery = [
        {"image_id": key, "jpeg": thumbnails[photo["digest"]], "captions": {n: own[key] for n, own in photos.items()}}
        for key, photo in photos[first].items()
        if photo["digest"] in thumbnails
    ]
    return render(
        "report.html.jinja",
        comparison=comparison,
        classes=[name for name, _ in sum(invented.values(), Counter()).most_common(TOP_CLASSES)],
        invented=invented,
        most_invented=max((count for counts in invented.values() for count in counts.values()), default=0),
        gallery=gallery,
        pieces=_pieces,
    )


def _pieces(photo: Mapping[str, Any]) -> Iterator[tuple[str, str | None]]:
    """The caption in order, as (text, the class that it names or None)."""
    caption, position = photo["caption"], 0
    for mention in photo["mentions"]:
        start, end = max(mention["start"], position), max(mention["end"], position)
        yield caption[position:start], None
        yield caption[start:end], mention["name"]
        position = end
    yield caption[position:], None
