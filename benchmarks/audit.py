"""A blind audit of several models' captions, by a judge that took no part in training.

    python benchmarks/audit.py prepare base=A.jsonl ours=B.jsonl --images PHOTOS --output_dir audit
    python benchmarks/audit.py score --output_dir audit

`prepare` writes `batch-N/` folders with photos and `captions.jsonl`, in which a photo's captions are shuffled and have
only a number. The judge adds `labels.jsonl`: a line for each caption, with its `id` and `claims`, each of which has a
`quote`, a `kind` and a `verdict`. `score` compares every model with the first.
"""

import argparse
import json
import random
import re
from itertools import batched
from pathlib import Path

import numpy as np
from labelled import read_labelled

from trl_vlm_halluc.data import ImageIndex, read_captions, write_jsonl
from trl_vlm_halluc.data.ids import ids_from_names
from trl_vlm_halluc.data.photos import find_photos
from trl_vlm_halluc.metrics import Tally, paired_differences
from trl_vlm_halluc.vision import open_image

COLUMNS = {"false": "false claims", "false_objects": "false objects", "true": "true claims", "share": "% false"}


def prepare(args):
    systems = {name: read_captions(path) for name, _, path in (own.partition("=") for own in args.systems)}
    paths, rng, key = find_photos(args.images), random.Random(0), []
    index = ImageIndex(by_id := dict(zip(ids_from_names(list(paths)), paths, strict=True)))
    photos = list(next(iter(systems.values())))[: args.photos]
    for number, batch in enumerate(batched(photos, args.photos_a_batch, strict=False), 1):
        (folder := args.output_dir / f"batch-{number}").mkdir(parents=True)
        rows = []
        for image_id, found in zip(batch, index.resolve(batch), strict=True):
            open_image(paths[by_id[found]]).save(folder / (photo := f"{len(key)}.png"))
            for name in rng.sample(list(systems), len(systems)):
                rows.append({"id": len(key), "photo": photo, "caption": systems[name][image_id]})
                key.append({"model": name, "image_id": image_id, "caption": systems[name][image_id]})
        write_jsonl(folder / "captions.jsonl", rows)
    (args.output_dir / "key.json").write_text(json.dumps({"models": list(systems), "captions": key}))


def tally(rows):
    def count(verdict, kind=None):
        return np.array(
            [sum(c["verdict"] == verdict and kind in (None, c["kind"]) for c in row["claims"]) for row in rows]
        )

    false, true, ones = count("false"), count("true"), np.ones(len(rows))
    ratios = {"false": false, "false_objects": count("false", "object"), "true": true}
    ratios = {name: (values, ones) for name, values in ratios.items()} | {"share": (100 * false, false + true)}
    return Tally.of([row["image_id"] for row in rows], ratios)


def cut(row, characters):
    """The caption up to the end of the sentence that holds this character."""
    end = re.compile(r"[.!?](?=\s)|\Z").search(row["caption"], min(characters, len(row["caption"]))).end()
    claims, position = [], 0
    for claim in row["claims"]:  # they are in order, so a quote is sought from the sentence of the one before
        start = row["caption"].find(claim["quote"], row["caption"].rfind(".", 0, position) + 1)
        if (position := max(start, position)) < end:
            claims.append(claim)
    return row | {"claims": claims}


def score(args):
    key = json.loads((args.output_dir / "key.json").read_text())
    labels = {row["id"]: row["claims"] for row in read_labelled(args.output_dir.glob("batch-*/labels.jsonl"))}
    rows = [row | {"claims": labels[number]} for number, row in enumerate(key["captions"])]
    write_jsonl(args.output_dir / "labelled.jsonl", rows)
    by_model = {name: [row for row in rows if row["model"] == name] for name in key["models"]}
    tallies = {name: tally(own) for name, own in by_model.items()}
    base, *others = key["models"]
    cuts = [tally([cut(row, characters) for row in by_model[base]]) for characters in range(0, 1000, 10)]
    for name in others:
        wanted = tallies[name].scores()["true"]
        tallies[f"{base}, cut to as many true claims as {name}"] = min(
            cuts, key=lambda c: abs(c.scores()["true"] - wanted)
        )

    print("| captions |", *(f"{title} |" for title in COLUMNS.values()), "\n" + "|---" * 5 + "|")
    estimates = {name: own.intervals() for name, own in tallies.items()}
    for name in others:
        estimates[f"{name} less {base}"] = paired_differences(tallies[base], tallies[name])
        shorter = tallies[f"{base}, cut to as many true claims as {name}"]
        estimates[f"{name} less the cut {base}"] = paired_differences(shorter, tallies[name])
    for name, row in estimates.items():
        print(f"| {name} |", *("{:.2f} ({:.2f} to {:.2f}) |".format(*row[column]) for column in COLUMNS))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("step", choices=["prepare", "score"])
    parser.add_argument("systems", nargs="*", metavar="NAME=FILE")
    parser.add_argument("--images")
    parser.add_argument("--output_dir", type=Path, required=True)
    parser.add_argument("--photos", type=int, default=96)
    parser.add_argument("--photos_a_batch", type=int, default=12)
    args = parser.parse_args()
    {"prepare": prepare, "score": score}[args.step](args)


if __name__ == "__main__":
    main()
