"""Speed, start-up time and growth of CHAIR scoring, beside a plain loop that works as the published script does.

    python benchmarks/scoring.py --captions FILE --annotations FILE --synonyms FILE

Each protocol runs in a fresh process, so its caches start empty. Exits with 1 if a target is missed.
"""

import argparse
import json
import multiprocessing
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from typing import Any

from trl_vlm_halluc import data, metrics

SPEED_UP = {"default": 20, "reference": 10}
START_UP_SECONDS = 2
GROWTH = 1.5  # the most that the cost of a caption may grow from the smaller size to the larger

Rows = list[tuple[str, list[str]]]


def plain_loop(rows: Rows, synonyms: str) -> tuple[float, float]:
    """Seconds and CHAIRi, tokenising and singularising every word of every caption."""
    from nltk.tokenize import NLTKWordTokenizer, PunktSentenceTokenizer
    from textblob.en.inflect import singularize

    from trl_vlm_halluc.metrics.reference import PAIRS

    lines = [line.strip().split(", ") for line in Path(synonyms).read_text(encoding="utf-8").splitlines()]
    class_of = {word: line[0] for line in lines for word in line}
    sentences, tokenizer = PunktSentenceTokenizer(), NLTKWordTokenizer()
    mentions = invented = 0
    start = time.perf_counter()
    for caption, objects in rows:
        words = [singularize(word) for part in sentences.tokenize(caption.lower()) for word in tokenizer.tokenize(part)]
        joined, index = [], 0
        while index < len(words):
            pair = PAIRS.get(tuple(words[index : index + 2]))
            joined.append(pair or words[index])
            index += 2 if pair else 1
        names = [class_of[word] for word in joined if word in class_of and not (word == "seat" and "toilet" in joined)]
        mentions += len(names)
        invented += sum(name not in objects for name in names)
    return time.perf_counter() - start, invented / mentions


def ours(rows: Rows, protocol: str, synonyms: str) -> tuple[float, float]:
    """Seconds and CHAIRi. As in the plain loop, imports and the word list are not timed."""
    finder = metrics.load_protocol(protocol, synonyms=synonyms if protocol == "reference" else None)
    captions, objects = zip(*rows, strict=True)
    start = time.perf_counter()
    scores = metrics.score_chair(captions, objects, vocabulary=finder).scores
    return time.perf_counter() - start, scores["chair_i"]


def command(rows: Rows, count: int, flags: list[str]) -> tuple[float, float]:
    """The seconds and peak megabytes of `score chair --json` on so many captions, start-up included."""
    with tempfile.TemporaryDirectory() as folder:
        captions, labels = Path(folder, "captions.jsonl"), Path(folder, "objects.json")
        with captions.open("w") as file:
            for key, (text, _) in enumerate(islice(cycle(rows), count)):
                print(json.dumps({"image_id": key, "caption": text}), file=file)
        labels.write_text(json.dumps({key: row[1] for key, row in enumerate(islice(cycle(rows), count))}))
        argv = [sys.executable, "-m", "trl_vlm_halluc", "score", "chair", captions, "--annotations", labels, "--json"]
        start = time.perf_counter()
        subprocess.run([*argv, *flags], check=True, stdout=subprocess.DEVNULL)
        seconds = time.perf_counter() - start
    return seconds, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / (
        2**20 if sys.platform == "darwin" else 2**10
    )


def fresh(function: Callable[..., Any], *args: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--captions", required=True)
    parser.add_argument("--annotations", required=True, nargs="+")
    parser.add_argument("--synonyms", required=True)
    parser.add_argument("--largest", type=int, default=100_000, help="Captions in the growth test, which repeats them.")
    args = parser.parse_args()
    texts, known = data.read_captions(args.captions), data.load_annotations(args.annotations)
    rows = list(zip(texts.values(), map(known.objects, known.match(texts)), strict=True))
    met = []

    def report(line: str, is_met: bool) -> None:
        met.append(is_met)
        print(f"{line}: {'ok' if is_met else 'MISSED'}", flush=True)

    plain_seconds, plain_chair_i = fresh(plain_loop, rows, args.synonyms)
    print(f"plain loop: {len(rows) / plain_seconds:,.0f} captions/s on {len(rows)} captions")
    for protocol, target in SPEED_UP.items():
        seconds, chair_i = fresh(ours, rows, protocol, args.synonyms)
        speed_up = plain_seconds / seconds
        report(
            f"{protocol}: {len(rows) / seconds:,.0f} captions/s, {speed_up:.1f}x (target {target}x)", speed_up >= target
        )
        flags = []
        if protocol == "reference":
            report(f"  CHAIRi {chair_i:.4f}, plain loop {plain_chair_i:.4f}", abs(chair_i - plain_chair_i) < 1e-3)
            flags = ["--protocol", protocol, "--synonyms", args.synonyms]
        seconds = median(command(rows, 500, flags)[0] for _ in range(3))
        report(f"  command, 500 captions: {seconds:.2f} s (target {START_UP_SECONDS} s)", seconds <= START_UP_SECONDS)
        small, large = (fresh(command, rows, count, flags) for count in (args.largest // 4, args.largest))
        for unit, before, after in zip(("s", "MB"), small, large, strict=True):
            sizes = f"{args.largest // 4:,} and {args.largest:,} captions"
            report(f"  command, {sizes}: {before:.1f} and {after:.1f} {unit}", after <= 4 * GROWTH * before)
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
