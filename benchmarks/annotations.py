"""CPU time and peak memory of loading annotations of a public data set's size, on generated files.

python benchmarks/annotations.py [--format coco|lvis|voc|cvat|open_images] [--scale 10]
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


def coco(folder: Path, scale: float) -> None:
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
    write_coco(folder / "instances.json", {"images": images(), "annotations": boxes, "categories": categories})
    write_coco(folder / "captions.json", {"images": images(), "annotations": sentences})


def lvis(folder: Path, scale: float) -> None:
    """About the size of version 1's validation set, without the masks."""
    rng, count = random.Random(0), round(20_000 * scale)
    names = [*load_vocabulary().classes, *(f"thing_{number}" for number in range(1123))]
    ids = range(len(names))
    images = (
        {"id": number, "coco_url": f"val2017/{number:012}.jpg", "neg_category_ids": rng.sample(ids, 10)}
        for number in range(count)
    )
    boxes = (
        {"id": number, "image_id": number % count, "category_id": rng.choice(ids), "bbox": [1.5, 2.5, 30.5, 40.5]}
        for number in range(12 * count)
    )
    categories = ({"id": number, "name": name} for number, name in enumerate(names))
    write_coco(folder / "lvis.json", {"images": images, "annotations": boxes, "categories": categories})


def voc(folder: Path, scale: float) -> None:
    """About the size of VOC2007's test set."""
    rng, classes = random.Random(0), load_vocabulary().classes
    box = "<bndbox><xmin>48</xmin><ymin>240</ymin><xmax>195</xmax><ymax>371</ymax></bndbox>"
    size = "<size><width>353</width><height>500</height><depth>3</depth></size>"
    (folder / "Annotations").mkdir()
    for number in range(round(5_000 * scale)):
        things = "".join(f"<object><name>{name}</name>{box}</object>" for name in rng.sample(classes, 3))
        text = f"<annotation><filename>{number:06}.jpg</filename>{size}{things}</annotation>"
        (folder / f"Annotations/{number:06}.xml").write_text(text)


def cvat(folder: Path, scale: float) -> None:
    rng, classes = random.Random(0), load_vocabulary().classes
    corners = 'occluded="0" xtl="797.33" ytl="870.92" xbr="965.52" ybr="928.94" z_order="0"'
    with (folder / "annotations.xml").open("w") as file:
        file.write("<annotations>")
        for number in range(round(5_000 * scale)):
            boxes = "".join(f'<box label="{name}" {corners}/>' for name in rng.sample(classes, 7))
            file.write(f'<image id="{number}" name="{number}.jpg" width="1600" height="1200">{boxes}</image>\n')
        file.write("</annotations>")


def open_images(folder: Path, scale: float) -> None:
    """About the size of the validation set."""
    rng, classes = random.Random(0), load_vocabulary().classes
    codes = [f"/m/0{number}" for number in range(len(classes))]
    (folder / "classes.csv").write_text("".join(f"{code},{name}\n" for code, name in zip(codes, classes, strict=True)))
    with (folder / "boxes.csv").open("w") as boxes, (folder / "labels.csv").open("w") as labels:
        boxes.write("ImageID,Source,LabelName,Confidence,XMin,XMax,YMin,YMax,")
        boxes.write("IsOccluded,IsTruncated,IsGroupOf,IsDepiction,IsInside\n")
        labels.write("ImageID,Source,LabelName,Confidence\n")
        for _ in range(round(41_620 * scale)):
            key, checked = rng.randbytes(8).hex(), rng.sample(codes, 7)
            boxes.writelines(
                f"{key},xclick,{checked[n % 4]},1,0.0226,0.9642,0.0710,0.8005,0,0,0,0,0\n" for n in range(7)
            )
            labels.writelines(f"{key},verification,{code},{int(n < 4)}\n" for n, code in enumerate(checked))


FORMATS = {generate.__name__: generate for generate in (coco, lvis, voc, cvat, open_images)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--format", choices=FORMATS, default="coco")
    parser.add_argument("--scale", type=float, default=1.0, help="The share of the usual size.")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        # In another process, so that the peak below is the loader's alone.
        writer = multiprocessing.Process(target=FORMATS[args.format], args=(Path(folder), args.scale))
        writer.start()
        writer.join()
        paths = sorted(Path(folder).iterdir(), reverse=True)  # instances before captions
        size = sum(path.stat().st_size for path in Path(folder).rglob("*.*")) / 1e6
        start = time.process_time()
        annotations = load_annotations(paths)
        seconds = time.process_time() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    print(f"{len(annotations)} images, {size:.0f} MB: {seconds:.1f} s, peak memory {peak:.2f} GB (limit {LIMIT_GB} GB)")
    return int(peak >= LIMIT_GB)


if __name__ == "__main__":
    raise SystemExit(main())
