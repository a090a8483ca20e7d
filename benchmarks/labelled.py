"""Files of labelled claims, and how an extractor's claims are matched with them."""

import json
from pathlib import Path


def read_labelled(paths):
    return [json.loads(line) for path in paths for line in Path(path).read_text().splitlines()]


def overlapping(claims, label):
    """The claims whose spans overlap the label's: objects with objects, and details with details."""
    return [
        claim
        for claim in claims
        if claim.start < label["end"] and claim.end > label["start"]
        if (claim.kind == "object") == (label["kind"] == "object")
    ]
