"""How well `check` finds labelled false claims: in all, by kind, and at each strictness.

    python benchmarks/check_accuracy.py --images PHOTOS --claims LABELLED.jsonl... [--references CAPTIONS.json]

A labelled claim takes the highest `p_false` of the claims that overlap it, and 0 if there is none. Those labelled
`unsure` are left out. `--references` adds one of COCO's captions for each photo, which no fix should change.
"""

import argparse
import json
from pathlib import Path

import numpy as np
from labelled import overlapping, read_labelled

from trl_vlm_halluc import check_captions
from trl_vlm_halluc.claims import Kind
from trl_vlm_halluc.claims.verdicts import DEFAULT_STRICTNESS, false_from


def auc(p_false, false):
    margins = p_false[false][:, None] - p_false[~false]
    return (np.sign(margins).mean() + 1) / 2


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--images", required=True)
    parser.add_argument("--claims", nargs="+", required=True)
    parser.add_argument("--references")
    parser.add_argument("--verifier", nargs="+")
    args = parser.parse_args()
    rows = read_labelled(args.claims)
    people = json.loads(Path(args.references).read_bytes())["annotations"] if args.references else []
    people = {row["image_id"]: row for row in people[::-1] if row["image_id"] in {own["image_id"] for own in rows}}
    pairs = [(row["image_id"], row["caption"]) for row in (*rows, *people.values())]
    checked = check_captions(pairs, args.images, verifier=args.verifier).captions

    matched = []
    for row, caption in zip(rows, checked, strict=False):
        given = {claim: p_false or 0 for claim, p_false, _ in caption.claims}
        for label in (label for label in row["claims"] if label["verdict"] != "unsure"):
            near = [given[claim] for claim in overlapping(given, label)]
            matched.append(
                (row["image_id"], label["kind"], label["verdict"] == "false", bool(near), max(near, default=0))
            )
    photo, kind, false, found, p_false = map(np.array, zip(*matched, strict=True))

    print("| kind | claims | false | found | AUC | false flagged | true flagged |\n" + "|---" * 7 + "|")
    for name, own in {"all": kind != "", **{name: kind == name for name in Kind}}.items():
        flagged, wrong = p_false[own] >= false_from(DEFAULT_STRICTNESS), false[own]
        cells = f"{own.sum():,} | {wrong.sum()} | {found[own].mean():.1%} | {auc(p_false[own], wrong):.3f}"
        print(f"| {name} | {cells} | {flagged[wrong].mean():.1%} | {flagged[~wrong].mean():.1%} |")
    by_photo, rng = [np.flatnonzero(photo == own) for own in np.unique(photo)], np.random.default_rng(0)
    draws = (np.concatenate([by_photo[i] for i in rng.integers(len(by_photo), size=len(by_photo))]) for _ in range(500))
    low, high = np.quantile([auc(p_false[own], false[own]) for own in draws], [0.025, 0.975])
    print(f"\nThe AUC's 95% interval over {len(by_photo)} photos is {low:.3f} to {high:.3f}.")

    worst = np.array([max((own.p_false or 0 for own in caption.claims), default=0) for caption in checked[len(rows) :]])
    print("\n| strictness | false flagged | true flagged | people's captions changed |\n|---|---|---|---|")
    for strictness in (0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8):
        shares = ((own >= false_from(strictness)).mean() for own in (p_false[false], p_false[~false], worst))
        print(f"| {strictness} |", *(f"{share:.0%} |" for share in shares))
    print("\n| p_false | claims | false |\n|---|---|---|")
    for low, high in ((0, 0.1), (0.1, 0.2), (0.2, 0.32), (0.32, 0.5), (0.5, 0.7), (0.7, 1)):
        own = found & (p_false > low) & (p_false <= high)
        print(f"| {low} to {high} | {own.sum()} | {false[own].mean():.0%} |")


if __name__ == "__main__":
    main()
