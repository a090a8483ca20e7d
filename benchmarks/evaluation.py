"""Time `eval` cold, beside a stock batched `generate` loop on the same photos and questions.

    python benchmarks/evaluation.py --images PHOTOS --annotations FILE [--questions FILE...] [--num_photos 32]

Loading the model is left out on both sides. Our side also hashes the photos, scores, and writes its files and report.
The stock loop is spared what it fairly can be: a question that several POPE settings share is asked once, and captions
are batched apart from questions, so that short answers do not wait for long captions.
"""

import argparse
import json
import os
import tempfile
import time
from pathlib import Path

import torch
from tqdm import tqdm
from transformers import AutoModelForImageTextToText, AutoProcessor

from trl_vlm_halluc.clients import load_client
from trl_vlm_halluc.data import load_images
from trl_vlm_halluc.data.files import parse_json
from trl_vlm_halluc.evaluation import evaluate_model
from trl_vlm_halluc.prompts import MAX_CAPTION_TOKENS
from trl_vlm_halluc.storage.text import read_text

Replies = dict[tuple[object, str], str]  # by image id and prompt


def run_ours(args: argparse.Namespace, dataset, folder: Path) -> tuple[float, Replies, Replies]:
    client = load_client(args.model_name_or_path)
    start = time.perf_counter()
    evaluation = evaluate_model(
        client, dataset, folder, pope=args.questions or True, max_new_tokens=args.max_new_tokens, check=False
    )
    seconds = time.perf_counter() - start

    captions = {(photo["image_id"], photo["prompt"]): photo["caption"] for photo in evaluation.photos}
    answers = {}
    for setting in evaluation.pope:
        paths = (folder / f"pope_{setting}_{part}.jsonl" for part in ("questions", "answers"))
        for question, answer in zip(*(parse_json(read_text(path), path) for path in paths), strict=True):
            answers[question["image"], question["text"]] = answer["text"]
    return seconds, captions, answers


def run_stock(args: argparse.Namespace, dataset, *groups: Replies) -> tuple[float, Replies]:
    device = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    dtype = torch.float32 if device.type == "cpu" else "auto"
    model = AutoModelForImageTextToText.from_pretrained(args.model_name_or_path, dtype=dtype).to(device)
    processor = AutoProcessor.from_pretrained(args.model_name_or_path)
    processor.tokenizer.padding_side = "left"
    processor.image_processor.do_image_splitting = False
    rows = {image_id: row for row, image_id in enumerate(dataset["image_id"])}
    size = args.batch_size
    batches = [list(group)[start : start + size] for group in groups for start in range(0, len(group), size)]

    replies = {}
    start = time.perf_counter()
    for batch in tqdm(batches, "Stock generate"):
        chats = [
            [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": text}]}] for _, text in batch
        ]
        inputs = processor(
            text=processor.apply_chat_template(chats, add_generation_prompt=True),
            images=[[dataset[rows[image_id]]["image"]] for image_id, _ in batch],
            padding=True,
            return_tensors="pt",
        ).to(device, model.dtype)
        output = model.generate(**inputs, max_new_tokens=args.max_new_tokens, do_sample=False)
        texts = processor.batch_decode(output[:, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
        replies.update(zip(batch, map(str.strip, texts), strict=True))
    return time.perf_counter() - start, replies


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model_name_or_path", default="HuggingFaceTB/SmolVLM-256M-Instruct", help="A base model.")
    parser.add_argument("--images", required=True)
    parser.add_argument("--annotations", required=True, nargs="+")
    parser.add_argument("--questions", nargs="+", help="POPE files (default: built from the labels).")
    parser.add_argument("--num_photos", type=int, default=32)
    parser.add_argument("--batch_size", type=int, default=16, help="Of the stock loop.")
    parser.add_argument("--max_new_tokens", type=int, default=MAX_CAPTION_TOKENS)
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        os.environ["TRL_VLM_HALLUC_CACHE"] = str(Path(scratch, "cache"))  # no features and no replies yet
        dataset = load_images(args.images, args.annotations)
        dataset = dataset.select(range(min(args.num_photos, len(dataset))))
        ours, captions, answers = run_ours(args, dataset, Path(scratch, "eval"))
        stock, replies = run_stock(args, dataset, captions, answers)

    figures = {
        "threads": torch.get_num_threads(),
        "photos": len(dataset),
        "questions": len(answers),
        "seconds_a_photo": {"eval": round(ours / len(dataset), 2), "stock": round(stock / len(dataset), 2)},
        "speed_up": round(stock / ours, 1),
        "identical_captions": sum(replies[key] == text for key, text in captions.items()),
        "identical_answers": sum(replies[key] == text for key, text in answers.items()),
    }
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()
