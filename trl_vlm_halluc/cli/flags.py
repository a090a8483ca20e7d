"""The flags that say which photos a command works on, and where their labels come from."""

import argparse
import os
from typing import TYPE_CHECKING, Any

from trl_vlm_halluc.errors import InputError, listed

if TYPE_CHECKING:
    from datasets import Dataset

_COLUMNS = {
    "image": "the photos",
    "image_id": "their ids",
    "prompt": "an instruction for each photo",
    "objects": "the objects in each photo",
    "references": "reference captions",
}
_DETECTOR_FLAGS = ("detector", "detector_image_size", "threshold", "uncertain_threshold")


def add_data_arguments(parser: argparse.ArgumentParser, labels: bool) -> None:
    """Add the flags for photos and, with `labels`, those for the objects in them."""
    group = parser.add_argument_group("photos")
    group.add_argument("--images", metavar="DIR", help="A folder of photos, with its subfolders.")
    group.add_argument("--dataset_name", metavar="NAME", help="In place of --images: a data set on the Hub or on disk.")
    group.add_argument("--dataset_config", metavar="NAME", help="The data set's configuration.")
    group.add_argument("--dataset_split", metavar="NAME", help="Its split, if it has several.")
    for name, content in list(_COLUMNS.items())[: None if labels else 2]:
        group.add_argument(f"--{name}_column", metavar="NAME", help=f"Its column with {content} (default: {name}).")
    if labels:
        group = parser.add_argument_group("labels")
        add_annotations_argument(
            group,
            "COCO instances and captions, Karpathy's JSON, Visual Genome's objects.json, YOLO labels, "
            "or {image id: [object, ...]}. Without them, a detector labels the photos.",
            required=False,
        )
        add_vocabulary_argument(group)
        add_detector_arguments(parser)


def add_annotations_argument(parser: argparse._ActionsContainer, help: str, required: bool = True) -> None:
    parser.add_argument("--annotations", nargs="+", action="extend", required=required, metavar="FILE", help=help)


def add_vocabulary_argument(parser: argparse._ActionsContainer) -> None:
    parser.add_argument("--vocabulary", metavar="FILE", help="Your own classes, in place of COCO's 80.")


def add_detector_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("detector")
    group.add_argument(
        "--detector",
        metavar="NAME",
        help="A transformers object detector, or an ultralytics .pt file (default: facebook/detr-resnet-50). "
        "A zero-shot one, such as google/owlvit-base-patch32, looks for the classes of --vocabulary.",
    )
    group.add_argument(
        "--detector_image_size",
        type=int,
        metavar="PIXELS",
        help="The size at which it sees a photo (default: 480 for the default detector, else the model's own).",
    )
    group.add_argument(
        "--threshold",
        type=float,
        help="The score from which an object is present (default: 0.7; for OWL 0.2, for Grounding DINO 0.35).",
    )
    group.add_argument(
        "--uncertain_threshold",
        type=float,
        help="The score from which a weaker object is uncertain (default: 0.3; 0.05; 0.2).",
    )


def add_protocol_arguments(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--protocol",
        choices=("default", "reference"),
        default="default",
        help="'reference' reads captions as the published CHAIR script does, faults included.",
    )
    parser.add_argument("--synonyms", metavar="FILE", help="That script's word list, in place of downloading it.")


def detector_options(args: argparse.Namespace) -> dict[str, Any]:
    """The detector and its thresholds, as keyword arguments of `load_photos` and `label_images`."""
    from trl_vlm_halluc.vision import DEFAULT_DETECTOR, load_detector

    thresholds = {name: value for name in _DETECTOR_FLAGS[2:] if (value := getattr(args, name)) is not None}
    return {"detector": load_detector(args.detector or DEFAULT_DETECTOR, args.detector_image_size), **thresholds}


def check_data_arguments(args: argparse.Namespace) -> None:
    """What can be refused before a model is loaded."""
    if bool(args.images) == bool(args.dataset_name):
        raise InputError("Give either --images or --dataset_name.")
    for path in (args.images, *(getattr(args, "annotations", None) or ())):
        if path and not os.path.exists(path):
            raise InputError(f"No such file or folder: {path}.")


def dataset_from_args(args: argparse.Namespace, labels: bool) -> Dataset:
    from trl_vlm_halluc.data import load_photos

    options: dict[str, Any] = {}
    if labels:
        unused = [f"--{name}" for name in _DETECTOR_FLAGS if getattr(args, name) is not None]
        if args.annotations and unused:
            raise InputError(f"No detector runs when --annotations are given, so {listed(unused)} would do nothing.")
        options = {"annotations": args.annotations, "vocabulary": args.vocabulary, **detector_options(args)}
    return load_photos(
        args.images,
        args.dataset_name,
        dataset_config=args.dataset_config,
        dataset_split=args.dataset_split,
        columns={name: column for name in _COLUMNS if (column := getattr(args, f"{name}_column", None))},
        labels=labels,
        **options,
    )
