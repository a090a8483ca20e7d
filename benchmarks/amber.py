"""The CPU time of `score amber`, start-up included, at AMBER's size and at ten times that.

    python benchmarks/amber.py --responses FILE --data DIR

The larger benchmark repeats the photos under new ids. Answers to the questions are made up, in free text.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from itertools import cycle
from pathlib import Path
from statistics import median
from typing import Any

from trl_vlm_halluc.data import read_answers
from trl_vlm_halluc.metrics import load_amber

ANSWERS = ("Yes", "No", "Yes, there is one in the image.", "No, it is not.", "I am not sure.")


def write_repeated(path: Path, rows: list[dict[str, Any]], times: int) -> None:
    copies = [
        row | {"id": row["id"] + 10**6 * copy} | ({"image": f"{copy}/{row['image']}"} if "image" in row else {})
        for copy in range(times)
        for row in rows
    ]
    path.write_text(json.dumps(copies))


def seconds(folder: Path) -> float:
    command = [sys.executable, "-m", "trl_vlm_halluc", "score", "amber", folder / "responses.json", "--data", folder]
    start = os.times()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    end = os.times()
    return end.children_user + end.children_system - start.children_user - start.children_system


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--responses", required=True, help="A model's descriptions.")
    parser.add_argument("--data")
    args = parser.parse_args()
    data = load_amber(args.data)
    parts = {"descriptions": read_answers(args.responses), "answers": dict(zip(data.questions, cycle(ANSWERS)))}
    for times in 1, 10:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            for path in data.paths:
                if path.name.startswith(("annotations", "query")):
                    write_repeated(folder / path.name, json.loads(path.read_bytes()), times)
                else:
                    shutil.copy(path, folder)
            for part, responses in parts.items():
                rows = [{"id": key, "response": text} for key, text in responses.items()]
                write_repeated(folder / "responses.json", rows, times)
                print(f"{times * len(rows):,} {part}: {median(seconds(folder) for _ in range(3)):.1f} s", flush=True)


if __name__ == "__main__":
    main()
