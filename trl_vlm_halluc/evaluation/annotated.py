"""A caption file joined with annotations in their own words, for the measures that use no vocabulary."""

from trl_vlm_halluc.data import Annotations, ImageId, ImageLabels, read_annotations, read_captions
from trl_vlm_halluc.data.annotations import AnnotationPaths
from trl_vlm_halluc.objects import load_vocabulary
from trl_vlm_halluc.storage import StrPath


def read_annotated_captions(
    path: StrPath, annotations: AnnotationPaths
) -> tuple[dict[ImageId, str], dict[ImageId, ImageLabels]]:
    """The captions and what is known of their images, both by the annotations' ids."""
    captions = read_captions(path)
    known = Annotations(read_annotations(annotations), load_vocabulary())
    ids = known.match(captions, path)
    return dict(zip(ids, captions.values(), strict=True)), {image_id: known[image_id] for image_id in ids}
