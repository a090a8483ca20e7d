"""Build POPE's three question sets. They share their images and their "yes" questions, and differ in the "no" ones."""

import random
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from typing import Any

from trl_vlm_halluc.errors import InputError

POPE_SETTINGS = ("random", "popular", "adversarial")


def build_pope_questions(
    objects: Mapping[Any, Collection[str]],
    uncertain_objects: Mapping[Any, Collection[str]] | None = None,
    *,
    num_images: int | None = 500,
    objects_per_image: int = 3,
    seed: int = 0,
) -> dict[str, list[dict[str, Any]]]:
    """Rows with `question_id`, `image`, `text`, `label` and `object` for each setting, half of them "yes".

    Args:
        objects: The classes in each image. A class that no image has is never asked about, since the annotations may
            not cover it.
        uncertain_objects: Classes that are not known to be absent from an image, and so are not asked about.
        num_images: At most so many images, drawn first from those that can fill all their questions.
        objects_per_image: At most so many present objects an image, and as many absent ones.
    """
    if objects_per_image < 1 or (num_images is not None and num_images < 1):
        raise InputError("num_images and objects_per_image must be at least 1.")
    present = {image: set(objects[image]) for image in sorted(objects, key=str)}
    frequency = Counter(name for names in present.values() for name in names)
    together: dict[str, Counter[str]] = defaultdict(Counter)
    for names in present.values():
        for name in names:
            together[name].update(names)
    by_frequency = sorted(frequency, key=lambda name: (-frequency[name], name))

    def not_absent(image: Any) -> set[str]:
        return present[image] | (frequency.keys() & (uncertain_objects or {}).get(image, ()))

    pairs = {
        image: min(objects_per_image, len(names), len(frequency) - len(not_absent(image)))
        for image, names in present.items()
    }
    rng = random.Random(seed)
    images = [image for image in present if pairs[image]]
    if not images:
        raise InputError("No question can be built: no image has one annotated class and lacks another.")
    rng.shuffle(images)
    images.sort(key=lambda image: -pairs[image])

    questions: dict[str, list[dict[str, Any]]] = {setting: [] for setting in POPE_SETTINGS}
    for image in images[:num_images]:
        there = rng.sample(sorted(present[image]), pairs[image])
        excluded = not_absent(image)
        absent = [name for name in by_frequency if name not in excluded]
        negatives = {
            "random": rng.sample(absent, len(there)),
            "popular": absent[: len(there)],
            "adversarial": _usual_companions(there, absent, together),
        }
        for setting, rows in questions.items():
            for yes, no in zip(there, negatives[setting], strict=True):
                rows.append(_row(len(rows) + 1, image, yes, "yes"))
                rows.append(_row(len(rows) + 1, image, no, "no"))
    return questions


def _usual_companions(there: list[str], absent: list[str], together: Mapping[str, Counter[str]]) -> list[str]:
    """For each present class, the absent one that is seen with it most often and is not yet taken."""
    chosen: list[str] = []
    for name in there:
        chosen.append(max((other for other in absent if other not in chosen), key=together[name].__getitem__))
    return chosen


def presence_question(name: str) -> str:
    article = "an" if name[0].lower() in "aeiou" else "a"
    return f"Is there {article} {name} in the image?"


def _row(question_id: int, image: Any, name: str, label: str) -> dict[str, Any]:
    return {"question_id": question_id, "image": image, "text": presence_question(name), "label": label, "object": name}
