"""A caption file joined with annotations in their own words, for the measures that use no vocabulary."""

from trl_vlm_halluc.data import Annotations, ImageId, ImageLabels, read_annotations, read_caption_rows
from trl_vlm_halluc.data.annotations import AnnotationPaths
from trl_vlm_halluc.objects import load_vocabulary
from trl_vlm_halluc.storage import StrPath


def read_annotated_captions(
    path: StrPath, annotations: AnnotationPaths, column: str | None = None
) -> tuple[dict[ImageId, str], dict[ImageId, ImageLabels]]:
    """The captions and what is known of their images, both by the ids that the caption file has."""
    rows = read_caption_rows(path, column)
    known = Annotations(read_annotations(annotations), load_vocabulary())
    ids = known.match([row.image_id for row in rows], path)
    images = {row.written_id: known[image_id] for row, image_id in zip(rows, ids, strict=True)}
    return {row.written_id: row.text for row in rows}, images
