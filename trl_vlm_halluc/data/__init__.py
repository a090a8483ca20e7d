"""Annotation formats and image folders, as a `datasets.Dataset`."""

lazy from .annotations import Annotations, load_annotations, read_annotations
lazy from .dataset import load_images
lazy from .files import write_jsonl
lazy from .hub import load_photos
lazy from .ids import ImageId, ImageIndex, normalize_id
lazy from .labelling import label_images
lazy from .labels import ImageLabels
lazy from .records import CaptionRow, Question, read_answers, read_caption_rows, read_captions, read_questions
lazy from .splits import hold_back

__all__ = [
    "Annotations",
    "CaptionRow",
    "ImageId",
    "ImageIndex",
    "ImageLabels",
    "Question",
    "hold_back",
    "label_images",
    "load_annotations",
    "load_images",
    "load_photos",
    "normalize_id",
    "read_annotations",
    "read_answers",
    "read_caption_rows",
    "read_captions",
    "read_questions",
    "write_jsonl",
]
