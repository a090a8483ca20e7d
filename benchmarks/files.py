"""Time `score pope` on each kind of answer file, and `compare` on caption files, at the usual size and ten times that.

    python benchmarks/files.py --captions FILE --annotations FILE

The answers are made up, and the captions are repeated to fill the size. Each figure is the whole command's CPU time,
the median of 3.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import chdir
from itertools import cycle, islice
from pathlib import Path
from statistics import median

import openpyxl

from trl_vlm_halluc import data
from trl_vlm_halluc.objects import load_vocabulary

SETTINGS = ("adversarial", "random", "popular")

type Cases = Iterator[tuple[str, str]]  # what is timed, and its command


def pope(scale: int) -> Cases:
    rng, classes = random.Random(0), list(load_vocabulary().classes)
    llava, log, book = [], [], openpyxl.Workbook()
    book.active.append(["index", "question", "answer", "category", "prediction"])
    for block, setting in enumerate(SETTINGS):
        questions = []
        for key in range(1, 3000 * scale + 1):
            text, label = f"Is there a {rng.choice(classes)} in the image?", rng.choice(["yes", "no"])
            said = rng.choice(["Yes", "No"])
            questions.append({"question_id": key, "image": f"{key // 6}.jpg", "text": text, "label": label})
            llava.append({"question_id": block * 10**7 + key, "prompt": text, "text": said})
            entry = {"question_id": str(key), "score": 1.0, "prediction": said, "ground_truth": label}
            entries = {f"pope_{name}": entry for name in ("accuracy", "precision", "recall", "f1_score", "yes_ratio")}
            log.append({"doc_id": len(log), "target": label, "filtered_resps": said, "input": text, **entries})
            book.active.append([len(log), text, label, setting, said])
        data.write_jsonl(f"{setting}.json", questions)
    data.write_jsonl("llava.jsonl", llava)
    data.write_jsonl("log.jsonl", log)
    book.save("log.xlsx")
    files = " ".join(f"{setting}.json" for setting in SETTINGS)
    yield f"LLaVA, {len(log):,} answers", f"score pope llava.jsonl --questions {files}"
    yield f"lmms-eval, {len(log):,} answers", f"score pope log.jsonl --questions {files}"
    yield f"VLMEvalKit, {len(log):,} answers", "score pope log.xlsx"


def captions(scale: int, rows: list[tuple[str, list[str]]]) -> Cases:
    chosen = list(enumerate(islice(cycle(rows), 500 * scale)))
    Path("objects.json").write_text(json.dumps({key: objects for key, (_, objects) in chosen}))
    for name, sentences in ("a", 99), ("b", 4), ("c", 2):
        shortened = ({"image_id": key, "caption": ".".join(text.split(".")[:sentences])} for key, (text, _) in chosen)
        data.write_jsonl(f"{name}.jsonl", shortened)
    Path("sampled.jsonl").write_text(Path("a.jsonl").read_text() * 5)
    labels = "--annotations objects.json"
    yield f"score chair, 5 captions of {len(chosen):,} photos", f"score chair sampled.jsonl {labels}"
    outputs = "--table table.tex --report report.html --overwrite"
    yield f"compare, 3 files of {len(chosen):,}", f"compare a.jsonl b.jsonl c.jsonl {labels} {outputs}"


def seconds(command: str) -> float:
    before = os.times()
    subprocess.run([sys.executable, "-m", "trl_vlm_halluc", *command.split()], check=True, capture_output=True)
    after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--captions", required=True)
    parser.add_argument("--annotations", required=True, nargs="+")
    args = parser.parse_args()
    texts, known = data.read_captions(args.captions), data.load_annotations(args.annotations)
    rows = list(zip(texts.values(), map(known.objects, known.match(texts)), strict=True))
    for scale in 1, 10:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            for name, command in [*pope(scale), *captions(scale, rows)]:
                print(f"{name}: {median(seconds(command) for _ in range(3)):.2f} s", flush=True)


if __name__ == "__main__":
    main()
