"""Time and peak memory of loading COCO annotations of train2014's size, on generated files.

python benchmarks/annotations.py [--scale 0.05]
"""

import argparse
import json
import multiprocessing
import random
import resource
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from trl_vlm_halluc.data import load_annotations
from trl_vlm_halluc.objects import load_vocabulary

# As in train2014. With 30 points to an outline, the instances file is a little larger than the real 333 MB.
IMAGES, BOXES, CAPTIONS, POINTS = 82_783, 604_907, 414_113, 30
LIMIT_GB = 4


def write_coco(path: Path, sections: dict[str, Iterable[dict[str, Any]]]) -> None:
    with path.open("w") as file:
        file.write('{"info": {}')
        for name, records in sections.items():
            file.write(f', "{name}": [')
            file.writelines((", " if number else "") + json.dumps(record) for number, record in enumerate(records))
            file.write("]")
        file.write("}")


def generate(instances: Path, captions: Path, scale: float) -> None:
    rng, classes, count = random.Random(0), load_vocabulary(None).classes, round(IMAGES * scale)
    numbers = [round(rng.uniform(0, 480), 2) for _ in range(10_000)]

    def images() -> Iterator[dict[str, Any]]:
        for number in range(count):
            name = f"COCO_train2014_{number:012}.jpg"
            yield {"id": number, "file_name": name, "width": 640, "height": 480, "coco_url": f"train2014/{name}"}

    boxes = (
        {
            "segmentation": [rng.choices(numbers, k=2 * POINTS)],
            "area": rng.uniform(1, 1e5),
            "iscrowd": 0,
            "image_id": rng.randrange(count),
            "bbox": rng.choices(numbers, k=4),
            "category_id": rng.randrange(len(classes)),
            "id": number,
        }
        for number in range(round(BOXES * scale))
    )
    sentences = (
        {
            "image_id": number % count,
            "id": number,
            "caption": "A {} next to a {} on a sunny day outside.".format(*rng.sample(classes, 2)),
        }
        for number in range(round(CAPTIONS * scale))
    )
    categories = [{"id": number, "name": name} for number, name in enumerate(classes)]
    write_coco(instances, {"images": images(), "annotations": boxes, "categories": categories})
    write_coco(captions, {"images": images(), "annotations": sentences})


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="The share of train2014's size.")
    scale = parser.parse_args().scale
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, "instances.json"), Path(folder, "captions.json")]
        # In another process, so that the peak below is the loader's alone.
        writer = multiprocessing.Process(target=generate, args=(*paths, scale))
        writer.start()
        writer.join()
        sizes = " + ".join(f"{path.stat().st_size / 1e6:.0f}" for path in paths)
        start = time.perf_counter()
        annotations = load_annotations(paths)
        seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    print(f"{len(annotations)} images, {sizes} MB: {seconds:.1f} s, peak memory {peak:.2f} GB (limit {LIMIT_GB} GB)")
    return int(peak >= LIMIT_GB)


if __name__ == "__main__":
    raise SystemExit(main())
