"""Train and evaluate the rows of docs/results.md, and print its tables. Run it again to resume.

    python benchmarks/results.py --coco FOLDER --synonyms FILE --questions FILE... --output_dir results [--ablations]

FOLDER has `train/`, `test/` and `pope/` photos, and `annotations/{chair_objects,captions,instances}_PART.json`.
"""

import argparse
import json
import os
import re
import shlex
from pathlib import Path

import numpy as np

from trl_vlm_halluc import VLMPPOConfig, load_images
from trl_vlm_halluc.cli.main import main as command
from trl_vlm_halluc.data import hold_back, read_captions
from trl_vlm_halluc.evaluation import load_evaluation, score_quality
from trl_vlm_halluc.metrics import Tally, paired_differences
from trl_vlm_halluc.metrics.text import words
from trl_vlm_halluc.ppo.run_folder import checkpoints
from trl_vlm_halluc.storage import file_digest

MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
ADAPTERS = Path(os.path.relpath(Path(__file__).parents[1] / "examples/adapters"))
RECIPES = ADAPTERS.parents[1] / "recipes"
HELD_BACK = 128
OURS = "ours-detector-labels"
VAGUE = re.compile(r"(individual|figure|vehicle|item|object|animal|device|thing|furniture)s?")
COLUMNS = {"chair_s": "CHAIRs", "chair_i": "CHAIRi", "recall": "recall", "precision": "precision", "f1": "F1"}
WORDING = {"length": "words", "repetition": "repeated 4-grams", "vague": "vague nouns"}


def run(line):
    print(f"$ trl-vlm-halluc {line}", flush=True)
    if command(shlex.split(line)):
        raise SystemExit(1)


def ablations(args):
    """Each row's flags of `train`, at one budget."""
    notes = args.coco / "annotations"
    captioned = args.output_dir / "captioned.parquet"
    if not captioned.exists():  # detector labels, on the training photos that have reference captions
        references = {}
        for row in json.loads((notes / "captions_train.json").read_bytes())["annotations"]:
            references.setdefault(row["image_id"], []).append(row["caption"])
        dataset = load_images(args.coco / "train")
        dataset = dataset.add_column("references", [references.get(key, []) for key in dataset["image_id"]])
        hold_back(dataset, HELD_BACK)[0].filter(bool, input_columns="references").to_parquet(captioned)
    photos = f"--images {args.coco}/train --eval_size {HELD_BACK}"
    enhanced = {"f1": {"meteor_weight": 0.1, "bertscore_weight": 1.0, "bertscore_model": args.bertscore_model}}
    return {
        OURS: photos,
        "paper": f"{photos} --config {RECIPES}/paper_f1.yaml --num_mini_batches 32",
        "chair-alone": f"{photos} --reward_funcs chair",
        "enhanced": f"--dataset_name {captioned} --reward_funcs f1 --reward_kwargs '{json.dumps(enhanced)}'",
        "ours-with-length": f"{photos} --reward_funcs faithful length",
        "ours-coco-labels": f"{photos} --annotations {notes}/instances_train.json",
    }


def train_ablations(args):
    models, rows = {}, ablations(args)
    if unknown := set(args.ablations) - set(rows):
        raise SystemExit(f"There is no row {', '.join(unknown)}. Choose from {', '.join(rows)}.")
    for name in args.ablations or rows:
        flags = rows[name]
        models[name] = folder = args.output_dir / "runs" / name
        if not (folder / "train_results.json").exists():
            flags += f" --total_episodes {args.episodes} --output_dir {folder}"
            flags += " --bf16 true --use_cpu true" * args.bf16 + " --resume_from_checkpoint" * bool(checkpoints(folder))
            run(f"train --model_name_or_path {MODEL} {flags}")
        if name == OURS:  # straight after, so that both meet the same load on the machine
            models["grpo-same-time"] = train_grpo(args, json.loads((folder / "train_results.json").read_bytes()))
    return models


def train_grpo(args, our_results):
    from grpo import train_for

    folder = args.output_dir / "runs/grpo"
    if not (folder / "merged/processor_config.json").exists():
        config = VLMPPOConfig(str(folder), num_virtual_tokens=0, bf16=args.bf16, use_cpu=args.bf16)
        dataset, _ = hold_back(load_images(args.coco / "train"), HELD_BACK)
        train_for(our_results["train_runtime"], MODEL, config, dataset, folder / "merged")
    return folder / "merged"


def evaluate(args, name, model, flags="--no_pope", part="test"):
    """Always run: `eval` keeps each reply by the model's weights, so only what has changed costs time."""
    folder = args.output_dir / "evals" / name
    truth = f"--annotations {args.coco}/annotations/chair_objects_{part}.json --protocol reference"
    flags += f" --synonyms {args.synonyms} --no_check --overwrite --output_dir {folder}"
    run(f"eval --model_name_or_path {model} --images {args.coco}/{part} {truth} {flags}")
    return folder


def tally(folder):
    """The evaluation's own counts, and its vague nouns."""
    chair, captions = load_evaluation(folder).chair, read_captions(folder / "captions.jsonl")
    texts = [words(caption) for caption in captions.values()]
    counts = np.array([(sum(bool(VAGUE.fullmatch(word)) for word in text), len(text)) for text in texts])
    vague = Tally.of(list(captions), {"vague": tuple(counts.T)})
    return Tally(chair.names + vague.names, chair.image_ids, np.concatenate([chair.counts, vague.counts], 1))


def cell(name, estimate, sign=""):
    scale, digits = {"length": (1, 0), "vague": (100, 2)}.get(name, (100, 1))
    value, low, high = (f"{scale * number:{sign}.{digits}f}" for number in estimate)
    return f"{value} ({low} to {high})"


def print_table(headings, rows):
    print("\n| " + " | ".join(["row", *headings]) + " |\n" + "|---" * (len(headings) + 1) + "|")
    for name, cells in rows.items():
        print("| " + " | ".join([name, *cells]) + " |")


def report(args, folders):
    tallies = {name: tally(folder) for name, folder in folders.items()}
    changes = {name: paired_differences(tallies["base"], other) for name, other in tallies.items() if name != "base"}
    for columns in (COLUMNS, WORDING):
        for estimates, sign in (({name: each.intervals() for name, each in tallies.items()}, ""), (changes, "+")):
            print_table(
                columns.values(), {n: [cell(key, row[key], sign) for key in columns] for n, row in estimates.items()}
            )

    dataset = load_images(args.coco / "test", args.coco / "annotations/captions_test.json")
    references, rows = dict(zip(dataset["image_id"], dataset["references"], strict=True)), {}
    for name, folder in folders.items():
        if not (path := folder / f"quality-{file_digest(folder / 'captions.jsonl')}.json").exists():
            result = score_quality(
                read_captions(folder / "captions.jsonl"), references, bertscore_model=args.bertscore_model
            )
            scores = result.tally.intervals()
            path.write_text(
                json.dumps([f"{100 * result.bleu:.1f}", *(cell(key, scores[key]) for key in ("meteor", "bertscore"))])
            )
        rows[name] = json.loads(path.read_text())
    print_table(["BLEU", "METEOR", "BERTScore"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--coco", type=Path, required=True)
    parser.add_argument("--synonyms", required=True, help="The published CHAIR script's word list.")
    parser.add_argument("--questions", nargs="+", required=True, help="POPE's questions about the `pope/` photos.")
    parser.add_argument("--output_dir", type=Path, required=True)
    parser.add_argument(
        "--ablations", nargs="*", metavar="ROW", help="Also train these rewards and recipes, or all, at one budget."
    )
    parser.add_argument("--episodes", type=int, default=640, help="That budget.")
    parser.add_argument("--bf16", action="store_true", help="Train them in bfloat16 on the CPU. Evaluation is fp32.")
    parser.add_argument("--bertscore_model", default="FacebookAI/roberta-base")
    args = parser.parse_args()
    args.output_dir.mkdir(parents=True, exist_ok=True)

    folders = {
        "base": evaluate(args, "base", MODEL),
        "hard-prompts": evaluate(args, "hard-prompts", MODEL, "--no_pope --hard_prompts"),
        "short-instruction": evaluate(args, "short", MODEL, "--no_pope --prompt 'Describe this image briefly.'"),
        "human-free": evaluate(args, "human-free", ADAPTERS / "smolvlm-256m-human-free"),
        "soft-prompt": evaluate(args, "soft-prompt", ADAPTERS / "smolvlm-256m-soft-prompt"),
    }
    ours, base = (load_evaluation(folders[name]).chair.scores()["length"] for name in ("human-free", "base"))
    if (tokens := round(150 * ours / base)) < 150:
        folders["base-cut-to-our-length"] = evaluate(args, "cut", MODEL, f"--no_pope --max_new_tokens {tokens}")
    if args.ablations is not None:
        folders |= {name: evaluate(args, name, model) for name, model in train_ablations(args).items()}
    report(args, folders)
    questions = shlex.join(["--questions", *args.questions])
    models = {"pope-base": MODEL, "pope-human-free": ADAPTERS / "smolvlm-256m-human-free"}
    run(shlex.join(["compare", *(str(evaluate(args, *item, questions, "pope")) for item in models.items())]))


if __name__ == "__main__":
    main()
