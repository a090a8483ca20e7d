"""Time each command and its Python call, on a small input and on one ten times that. Prints a Markdown table.

    python benchmarks/commands.py --images PHOTOS --output_dir timings [--rows caption eval]

Each figure is one run in a new process, with empty caches and with the models already downloaded. The command's
includes start-up; the Python call's leaves out imports. Figures are saved as they come, so the same command resumes.
Captions, answers and labels are generated. The API model is a local server that answers at once.
"""

import argparse
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pytest
from PIL import Image

from trl_vlm_halluc.bbvpe import collect_scores
from trl_vlm_halluc.data import load_images, write_jsonl
from trl_vlm_halluc.data.photos import find_photos
from trl_vlm_halluc.evaluation import evaluate_model
from trl_vlm_halluc.objects import load_vocabulary
from trl_vlm_halluc.storage import write_text

ROOT = Path(__file__).resolve().parents[1]
SENTENCES = (
    "The picture shows a {} in the middle of a bright room, a little to the left of the window.",
    "Behind it there is one {}, which is partly hidden and looks rather worn.",
    "A small {} can be seen near the edge of the frame, in soft afternoon light.",
    "The colours are muted, and the {} draws the eye more than anything else does.",
    "There is no {} in sight, so the whole scene feels calm and orderly.",
)
IMPORTS = "from trl_vlm_halluc.data import *; from trl_vlm_halluc.evaluation import *"
MODEL_IMPORTS = f"{IMPORTS}; from trl_vlm_halluc import *"
ROUTER_IMPORTS = f"{IMPORTS}; from trl_vlm_halluc.bbvpe import *"


def text_files(folder: Path, size: int, args: argparse.Namespace) -> None:
    """Labels, references, captions of about 75 words, and one question with its answer, for each of `size` images."""
    draw, classes = random.Random(0), list(load_vocabulary().classes)
    names = [f"{number}.jpg" for number in range(size)]
    labels = {name: draw.sample(classes, 3) for name in names}
    write_text(folder / "labels.json", json.dumps(labels))

    def caption(name: str) -> str:
        return " ".join(sentence.format(draw.choice([*labels[name], draw.choice(classes)])) for sentence in SENTENCES)

    for file in ("captions.jsonl", "rival.jsonl"):
        write_jsonl(folder / file, [{"image_id": name, "caption": caption(name)} for name in names])
    references = [{"image_id": name, "caption": f"A {label} in a room."} for name in names for label in labels[name]]
    write_text(folder / "references.json", json.dumps({"annotations": references}))
    asked = [{"question_id": key, "image": name} for key, name in enumerate(names)]
    questions = [
        {**row, "text": f"Is there a {labels[row['image']][0]} in the image?", "label": "yes"} for row in asked
    ]
    write_jsonl(folder / "questions.jsonl", questions)
    write_jsonl(folder / "answers.jsonl", [{**row, "text": draw.choice(["Yes.", "No, it is not."])} for row in asked])


def real_photos(folder: Path, size: int, args: argparse.Namespace) -> None:
    text_files(folder, size, args)
    (folder / "photos").mkdir()
    paths = list(find_photos(args.images).values())
    if len(paths) < size:
        sys.exit(f"{args.images} has {len(paths)} photos, and this row needs {size}.")
    for number, path in enumerate(paths[:size]):
        shutil.copyfile(path, folder / f"photos/{number}.jpg")


def noise_photos(folder: Path, size: int, args: argparse.Namespace) -> None:
    text_files(folder, size, args)
    (folder / "photos").mkdir()
    for number in range(size):
        noise = Image.frombytes("RGB", (16, 12), random.Random(number).randbytes(16 * 12 * 3))
        noise.resize((640, 480)).save(folder / f"photos/{number}.jpg")


def evaluations(folder: Path, size: int, args: argparse.Namespace) -> None:
    noise_photos(folder, size, args)
    dataset = load_images(folder / "photos", folder / "labels.json")
    evaluate_model("openai:model", dataset, folder / "first", pope=False, check=False)
    shutil.copytree(folder / "first", folder / "second")


def router_scores(folder: Path, size: int, args: argparse.Namespace) -> None:
    noise_photos(folder, size, args)
    dataset = load_images(folder / "photos", folder / "labels.json").add_column("boxes", [[]] * size)
    collect_scores("openai:model", dataset, folder / "scores", localiser="boxes")


@dataclass(frozen=True)
class Row:
    """`command` and `call` run in a folder that `prepare` has filled. They may use {size}, {model} and {root}."""

    command: str
    call: str = ""
    size: int = 0  # of the small input. With 0, there is only one size
    unit: str = ""
    prepare: Callable[[Path, int, argparse.Namespace], None] = text_files
    imports: str = IMPORTS
    status: int = 0


MODEL = "--model_name_or_path {model} --images photos"
ADAPTER = "{root}/examples/adapters/smolvlm-256m-human-free"
ROUTER = "{root}/examples/routers/smolvlm-256m"
ROWS = {
    "help": Row("train --help"),
    "mistyped flag": Row("train --total_epsiodes 5", status=1),
    "score chair": Row(
        "score chair captions.jsonl --annotations labels.json",
        "score_chair_file('captions.jsonl', 'labels.json').intervals()",
        500,
        "captions",
    ),
    "score pope": Row(
        "score pope answers.jsonl --questions questions.jsonl",
        "score_pope_file('answers.jsonl', 'questions.jsonl').intervals()",
        3000,
        "answers",
    ),
    "score quality": Row(
        "score quality captions.jsonl --annotations references.json --metrics bleu meteor",
        "captions, known = read_captions('captions.jsonl'), load_annotations('references.json'); "
        "references = dict(zip(captions, (known[key].references for key in known.match(captions)))); "
        "score_quality(captions, references, ['bleu', 'meteor']).tally.summary()",
        100,
        "captions",
    ),
    "score cceval": Row(
        "score cceval captions.jsonl --annotations labels.json --model_name_or_path openai:model",
        "import json; labels = json.load(open('labels.json')); "
        "score_cceval(read_captions('captions.jsonl'), labels, 'openai:model')",
        50,
        "captions",
    ),
    "score judge": Row(
        "score judge captions.jsonl rival.jsonl --images photos --model_name_or_path openai:model",
        "systems = dict(a=read_captions('captions.jsonl'), b=read_captions('rival.jsonl')); "
        "judge_captions(systems, load_images('photos', detector=None), 'openai:model')",
        20,
        "photos",
        noise_photos,
    ),
    "questions": Row(
        "questions --annotations labels.json --output_dir out",
        "write_pope_questions('labels.json', 'out')",
        500,
        "images",
    ),
    "compare": Row(
        "compare first second --report report.html",
        "write_report(compare_evaluations(['first', 'second']), 'report.html')",
        50,
        "photos",
        evaluations,
    ),
    "label": Row(
        "label --images photos --output out.json",
        "label_images('photos', 'out.json')",
        2,
        "photos",
        real_photos,
        MODEL_IMPORTS,
    ),
    "caption": Row(
        f"caption {MODEL} --output out.jsonl",
        "caption_images('{model}', load_images('photos', detector=None), 'out.jsonl')",
        1,
        "photos",
        real_photos,
        MODEL_IMPORTS,
    ),
    "check": Row(
        "check captions.jsonl --images photos --output out.jsonl --report report.html",
        "check_captions('captions.jsonl', 'photos', 'out.jsonl', report='report.html')",
        1,
        "photos",
        real_photos,
        MODEL_IMPORTS,
    ),
    "eval": Row(
        f"eval {MODEL} --annotations labels.json --no_check --output_dir out",
        "evaluate_model('{model}', load_images('photos', 'labels.json'), 'out', check=False)",
        1,
        "photos",
        real_photos,
        MODEL_IMPORTS,
    ),
    "train": Row(  # one rollout, with a step for each photo
        f"train {MODEL} --annotations labels.json --output_dir out "
        "--num_train_epochs 1 --per_device_train_batch_size 4 --num_mini_batches {size}",
        "args = VLMPPOConfig('out', num_train_epochs=1, per_device_train_batch_size=4, num_mini_batches={size}); "
        "VLMPPOTrainer('{model}', args=args, train_dataset=load_images('photos', 'labels.json')).train()",
        1,
        "photos, 4 captions each",
        real_photos,
        MODEL_IMPORTS,
    ),
    "export": Row(f"export {ADAPTER} --output_dir out", f"export('{ADAPTER}', 'out')", imports=MODEL_IMPORTS),
    "router collect": Row(
        "router collect --model_name_or_path openai:model --images photos --annotations labels.json --max_images {size}"
        " --localiser facebook/detr-resnet-50 --output_dir out",
        "collect_scores('openai:model', load_images('photos', 'labels.json'), 'out', max_images={size}, "
        "localiser='facebook/detr-resnet-50')",
        2,
        "photos, API model, DETR",
        real_photos,
        ROUTER_IMPORTS,
    ),
    "router train": Row(
        "router train --scores scores --output_dir out",
        "train_router('scores', 'out')",
        10,
        "photos",
        router_scores,
        ROUTER_IMPORTS,
    ),
    "router eval": Row(
        f"router eval --model_name_or_path openai:model --router {ROUTER} --images photos --annotations labels.json"
        " --localiser facebook/detr-resnet-50 --cost_images 0 --training_photos keep --output_dir out",
        f"evaluate_router('openai:model', '{ROUTER}', load_images('photos', 'labels.json'), 'out', "
        "localiser='facebook/detr-resnet-50', cost_images=0, training_photos='keep')",
        2,
        "photos, API model, DETR",
        real_photos,
        ROUTER_IMPORTS,
    ),
    "router apply": Row(
        f"router apply --router {ROUTER} --visual_prompt circle --images photos --output_dir out",
        f"apply_router('{ROUTER}', load_images('photos', detector=None), 'out', visual_prompt='circle')",
        1,
        "photos, SAM 2",
        real_photos,
        ROUTER_IMPORTS,
    ),
    "demo": Row("demo --output_dir out"),
}
ONLY_IF_NAMED = ("demo",)  # it takes minutes


def measure(row: Row, kind: str, size: int, inputs: Path, model: str) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        folder = shutil.copytree(inputs, Path(scratch, "work"))
        values = {"size": size, "model": model, "root": ROOT}
        if kind == "command":
            argv = ["-m", "trl_vlm_halluc", *(word.format(**values) for word in row.command.split())]
        else:
            call = row.call.format(**values)
            argv = ["-c", f"{row.imports}; import time; start = time.time(); {call}; print(time.time() - start)"]
        environment = {**os.environ, "TRL_VLM_HALLUC_CACHE": str(Path(scratch, "cache"))}
        start = time.perf_counter()
        done = subprocess.run([sys.executable, *argv], cwd=folder, env=environment, capture_output=True, text=True)
        seconds = time.perf_counter() - start
    if done.returncode != (row.status if kind == "command" else 0):
        sys.exit(f"{argv} failed:\n{done.stderr}")
    return seconds if kind == "command" else float(done.stdout.split()[-1])


def table_row(name: str, args: argparse.Namespace) -> str:
    row, path = ROWS[name], Path(args.output_dir, "seconds.json")
    seconds = json.loads(path.read_bytes()) if path.exists() else {}
    sizes = [row.size * args.scale, row.size * args.scale * 10] if row.size else [0]
    keys = {
        (kind, size): f"{name}, {kind}, {size}, {args.model_name_or_path}"
        for kind in (["command", "call"] if row.call else ["command"])
        for size in sizes
    }
    for size in sizes:
        if missing := [kind for (kind, each), key in keys.items() if each == size and key not in seconds]:
            with tempfile.TemporaryDirectory() as inputs:
                row.prepare(Path(inputs), size, args)
                for kind in missing:
                    seconds[keys[kind, size]] = measure(row, kind, size, Path(inputs), args.model_name_or_path)
                    write_text(path, json.dumps(seconds, indent=2))
    amounts = f"{sizes[0]:,} / {sizes[1]:,} {row.unit}" if row.size else ""
    cells = [
        " / ".join(f"{seconds[key]:.2f}" for (each, _), key in keys.items() if each == kind)
        for kind in ("command", "call")
    ]
    return f"| {' | '.join([name, amounts, *cells])} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--images", required=True, help="A folder with 20 photos or more, times --scale.")
    parser.add_argument("--output_dir", required=True, help="Keeps the figures measured so far.")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=[name for name in ROWS if name not in ONLY_IF_NAMED])
    parser.add_argument("--scale", type=int, default=1, help="Multiplies every size.")
    parser.add_argument("--model_name_or_path", default="HuggingFaceTB/SmolVLM-256M-Instruct", help="Or a full path.")
    args = parser.parse_args()

    sys.path.append(str(ROOT / "tests"))
    from api_model import plausible_reply
    from api_server import serve

    print("| command | input, small / large | the command, s | the Python call, s |\n|---|---|---|---|")
    with pytest.MonkeyPatch.context() as patch, serve(patch) as server, tempfile.TemporaryDirectory() as cache:
        patch.setenv("TRL_VLM_HALLUC_CACHE", cache)
        server.respond = plausible_reply
        for name in args.rows:
            print(table_row(name, args), flush=True)


if __name__ == "__main__":
    main()
