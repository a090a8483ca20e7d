"""Seconds per trained caption and peak memory, beside stock `GRPOTrainer`, on recipes/speed_workload.yaml.

    python benchmarks/speed.py --images PHOTOS [--scaling | --stock_path]

Each side runs in a new process, one after the other. Only `train()` is timed. The detector labels the photos first.
`--stock_path` also runs the model as an unknown family would run, and times captioning beside stock `generate`.
"""

import argparse
import multiprocessing
import os
import resource
import shutil
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import fmean

import trl_vlm_halluc
from trl_vlm_halluc.data.photos import find_photos
from trl_vlm_halluc.recipes import read_recipe

RECIPE = Path(__file__).parents[1] / "recipes/speed_workload.yaml"
STOCK_PATH = "stock path, cold"


def label(images, count, scratch, annotations=None):
    (scratch / "photos").mkdir()
    photos = list(find_photos(images).values())
    if len(photos) < count:
        raise SystemExit(f"This needs {count} photos, so that none is seen twice.")
    for path in photos[:count]:
        shutil.copy(path, scratch / "photos")
    if annotations:
        shutil.copyfile(annotations, scratch / "labels.json")
    else:
        trl_vlm_halluc.label_images(scratch / "photos", scratch / "labels.json")


def timed(phases, name, owner, method, clock):
    import torch

    original = getattr(owner, method)

    def wrapper(*args, **kwargs):
        start = clock()
        result = original(*args, **kwargs)
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        phases[name] += clock() - start
        return result

    setattr(owner, method, wrapper)


def measure(side, scratch, changes, clock=time.perf_counter):
    os.environ["TRL_VLM_HALLUC_CACHE"] = str(scratch / "cache")
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    import torch

    from trl_vlm_halluc import VLMPPOConfig, VLMPPOTrainer, load_images, load_policy

    recipe = read_recipe(RECIPE) | changes
    model = recipe.pop("model_name_or_path")
    config = VLMPPOConfig(tempfile.mkdtemp(dir=scratch), **recipe, save_strategy="no", disable_tqdm=True)
    photos = config.total_episodes // config.num_generations
    dataset = load_images(scratch / "photos", scratch / "labels.json").select(range(photos))
    phases = Counter()
    if side == "GRPOTrainer":
        from grpo import stock_trainer

        trainer = stock_trainer(model, config, dataset)
    else:
        if side == STOCK_PATH:
            model = load_policy(model, config.image_splitting, config.device, packed=False, **config.model_kwargs)
        trainer = VLMPPOTrainer(model, args=config, train_dataset=dataset)
        if side != "cached":  # the trainer has encoded a photo already, to check the prompt's length
            shutil.rmtree(scratch / "cache/features")
        timed(phases, "encode", trainer.collector, "episodes", clock)
        timed(phases, "sample", trainer.collector, "sample", clock)
        timed(phases, "reference", trainer.collector, "reference", clock)
        timed(phases, "update", trainer, "training_step", clock)

    start = clock()
    trainer.train()  # it ends by reading the loss, so an accelerator has finished too
    seconds = clock() - start
    on_gpu = config.device.type == "cuda"
    peak = torch.cuda.max_memory_reserved() if on_gpu else resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    tokens = fmean(row["completions/mean_length"] for row in trainer.state.log_history if "loss" in row)
    result = {
        "seconds": seconds / config.total_episodes,
        "memory": peak / 2**30,
        "tokens": tokens,
        "trained": sum(p.numel() for p in trainer.model.parameters() if p.requires_grad),
        "phases": {name: value / config.total_episodes for name, value in phases.items()},
    }
    return result | (
        {"limits": limits(trainer, tokens)} if side == "cold" and "model_name_or_path" not in changes else {}
    )


def measure_captioning(side, scratch, clock):
    """Seconds a caption, and the captions, for one greedy batch of all the photos."""
    os.environ["TRL_VLM_HALLUC_CACHE"] = tempfile.mkdtemp(dir=scratch)
    from accelerate import PartialState
    from transformers import AutoModelForImageTextToText, AutoProcessor

    from trl_vlm_halluc.vision import open_image

    recipe = read_recipe(RECIPE)
    name, (instruction,), limit = (recipe[key] for key in ("model_name_or_path", "instructions", "response_length"))
    images = [open_image(path) for path in find_photos(scratch / "photos").values()]
    if side == "generate":
        model = AutoModelForImageTextToText.from_pretrained(name, dtype="float32").to(PartialState().device)
        processor = AutoProcessor.from_pretrained(name, do_image_splitting=False, padding_side="left")
        start = clock()
        chat = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": instruction}]}]
        texts = [processor.apply_chat_template(chat, add_generation_prompt=True)] * len(images)
        inputs = processor([[image] for image in images], texts, padding=True, return_tensors="pt").to(model.device)
        ids = model.generate(**inputs, max_new_tokens=limit, do_sample=False)[:, inputs["input_ids"].shape[1] :]
        captions = [text.strip() for text in processor.batch_decode(ids, skip_special_tokens=True)]
    else:
        policy = trl_vlm_halluc.load_policy(name, packed=side != STOCK_PATH, dtype="float32")
        start = clock()
        captions = [reply.text for reply in policy.generate(images, [instruction] * len(images), limit)]
    return (clock() - start) / len(images), captions


def print_captioning(results):
    stock_seconds, stock_captions = results["generate"]
    print("\n| captioning | s a caption | speed against generate | captions the same |\n|---|---|---|---|")
    for side, (seconds, captions) in results.items():
        same = sum(ours == theirs for ours, theirs in zip(captions, stock_captions, strict=True))
        print(f"| {side} | {seconds:.3g} | {stock_seconds / seconds:.1f}x | {same} of {len(captions)} |")


def limits(trainer, tokens):
    """Seconds a caption that each phase's matrix products alone take, at the best rates that this machine shows."""
    import torch

    from trl_vlm_halluc.kernels import linear

    def best_time(rows, inputs, outputs):
        x, weight = torch.randn(rows, inputs), torch.randn(inputs, outputs).t()
        times = []
        for _ in range(10):
            start = time.perf_counter()
            linear(x, weight)
            times.append(time.perf_counter() - start)
        return min(times)

    def weights(module):
        return sum(layer.weight.numel() for layer in module.modules() if isinstance(layer, torch.nn.Linear))

    flops, bandwidth = 2 * 2048**3 / best_time(2048, 2048, 2048), 4 * 2**26 / best_time(1, 1024, 2**16)
    args, family = trainer.args, trainer.policy.family
    vision, text = trainer.policy.backbone.config.vision_config, family.text_model.config
    body, head = weights(family.text_model), weights(family.output_layer)
    patches = (vision.image_size // vision.patch_size) ** 2
    per_patch = weights(family.model.model.vision_model) + 2 * patches * vision.hidden_size * vision.num_hidden_layers
    prompt = len(trainer.episodes.prompts[0].ids)
    read = tokens + prompt / args.num_generations
    forward = 2 * (body * read + head * tokens) / flops
    cache = 2 * text.num_hidden_layers * text.num_key_value_heads * text.head_dim * (prompt + tokens / 2) * tokens
    traffic = 4 * ((body + head) * args.response_length / args.batch_size + cache)
    return {
        "encode": 2 * patches * per_patch / flops / args.num_generations,
        "sample": max(forward, traffic / bandwidth),
        "reference": forward,
        "update": forward + 2 * (body * args.lora_layer_share * read + head * tokens) / flops,
        "rates": f"{flops / 1e9:.0f} GFLOP/s and {bandwidth / 1e9:.0f} GB/s",
    }


def in_new_process(function, *args):
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def print_table(results):
    first_name, first = next(iter(results.items()))
    print(
        f"\n| run | s a caption | speed against {first_name} | peak GiB | share | tokens a caption | trained weights |"
    )
    print("|---" * 7 + "|")
    for side, row in results.items():
        print(
            f"| {side} | {row['seconds']:.3g} | {first['seconds'] / row['seconds']:.1f}x | {row['memory']:.2f} "
            f"| {row['memory'] / first['memory']:.0%} | {row['tokens']:.0f} | {row['trained']:,} |"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--images", required=True)
    parser.add_argument("--episodes", type=int, default=read_recipe(RECIPE)["total_episodes"])
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--scaling", action="store_true", help="Show how we grow, in place of the comparison.")
    mode.add_argument("--stock_path", action="store_true", help="Compare the path that other families take.")
    parser.add_argument("--cpu_time", action="store_true", help="Count CPU seconds, for a machine that is busy.")
    args = parser.parse_args()
    clock = time.process_time if args.cpu_time else time.perf_counter
    recipe = read_recipe(RECIPE)
    passes = min(recipe["gradient_accumulation_steps"], args.episodes // recipe["per_device_train_batch_size"])
    sides = ("GRPOTrainer", STOCK_PATH, "cold") if args.stock_path else ("GRPOTrainer", "cold", "cached")
    runs = {side: {"total_episodes": args.episodes, "gradient_accumulation_steps": passes} for side in sides}
    if args.scaling:
        runs = {
            "8 photos": {"total_episodes": 32},
            "10x the photos": {"total_episodes": 320},
            "4x the captions a photo": {"total_episodes": 128, "num_generations": 16},
            "2x the length": {"total_episodes": 32, "response_length": 256},
        }

    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        photos = 80 if args.scaling else args.episodes if args.stock_path else args.episodes // 4
        in_new_process(label, args.images, photos, scratch)
        results = {side: in_new_process(measure, side, scratch, changes, clock) for side, changes in runs.items()}
        if args.stock_path:
            sides = ("generate", STOCK_PATH, "cold")
            print_captioning({side: in_new_process(measure_captioning, side, scratch, clock) for side in sides})

    print_table(results)
    if cold := results.get("cold"):
        print(f"\n| phase, cold | s a caption | limit at {cold['limits']['rates']} |\n|---|---|---|")
        for name, seconds in cold["phases"].items():
            print(f"| {name} | {seconds:.3f} | {cold['limits'][name]:.3f} |")
        print(f"| all else | {cold['seconds'] - sum(cold['phases'].values()):.3f} | |")


if __name__ == "__main__":
    main()
