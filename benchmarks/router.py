"""Time `router collect` beside one stock `generate` call a question, and `router apply` with each localiser.

    python benchmarks/router.py --images PHOTOS --annotations INSTANCES.json [--num_photos 2]

Caches start empty, and loading models is left out. Both sides of `collect` get the same boxes, from the annotations.
Ours also draws, hashes, scores and saves; the stock side is handed the marked pictures.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

from transformers import AutoModelForImageTextToText, AutoProcessor

from trl_vlm_halluc import load_images
from trl_vlm_halluc.bbvpe import Localiser, LocaliserConfig, Router, apply_router, collect_scores, mark
from trl_vlm_halluc.bbvpe.asking import MAX_ANSWER_TOKENS
from trl_vlm_halluc.clients import load_client

MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
ROUTER = Path(__file__).parents[1] / "examples/routers/smolvlm-256m"
LOCALISERS = {
    "Given boxes": LocaliserConfig("boxes"),
    "DETR": LocaliserConfig("facebook/detr-resnet-50"),
    "SAM 2 tiny, 512 pixels, 8 x 8 points": LocaliserConfig(),
    "SAM 2 tiny, 1,024 pixels, 8 x 8 points": LocaliserConfig(localiser_image_size=1024),
}


def timed(work, *args, **kwargs):
    start = time.perf_counter()
    return work(*args, **kwargs), time.perf_counter() - start


def time_collect(dataset, photos, folder):
    scores, ours = timed(collect_scores, load_client(MODEL), dataset, folder, localiser="boxes", max_images=photos)
    model = AutoModelForImageTextToText.from_pretrained(MODEL, dtype="float32")
    processor = AutoProcessor.from_pretrained(MODEL, do_image_splitting=False)

    def stock_answer(picture, text):
        chat = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": text}]}]
        prompt = processor.apply_chat_template(chat, add_generation_prompt=True)
        inputs = processor(text=prompt, images=[picture], return_tensors="pt")
        output = model.generate(**inputs, max_new_tokens=MAX_ANSWER_TOKENS, do_sample=False)
        return processor.decode(output[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True).strip()

    stock, same = 0.0, []
    for row in scores:
        for prompt, replies in row["replies"].items():
            picture = mark(row["image"], prompt, row["boxes"])
            for question, reply in zip(row["questions"], replies, strict=True):
                answer, seconds = timed(stock_answer, picture, question["text"])
                stock += seconds
                same.append(answer == reply["text"])
    print(f"collect: {ours / len(same):.2f} s a question, against {stock / len(same):.2f}: {stock / ours:.1f}x.")
    print(f"{sum(same)} of {len(same)} answers are identical.")


def time_apply(dataset, folder):
    first, photos = dataset[0]["image"], dataset.skip(1)

    def row(name, **options):
        _, seconds = timed(apply_router, router, photos, folder, **options)
        print(f"| {name} | {seconds / len(photos):.2f} |", flush=True)

    router = Router.from_pretrained(ROUTER)
    router.preferred(first)
    print("\n| step | s a picture |\n|---|---|")
    _, seconds = timed(list, map(router.preferred, photos["image"]))
    print(f"| Choosing | {seconds / len(photos):.2f} |")
    row("Writing, where the choice is none", visual_prompt="none")
    for name, config in LOCALISERS.items():
        localiser = Localiser(config, dataset)
        localiser(first)  # loads its model
        row(name, visual_prompt="circle", localiser=localiser)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--images", required=True)
    parser.add_argument("--annotations", required=True, nargs="+", help="With boxes.")
    parser.add_argument("--num_photos", type=int, default=2, help="To collect, at 42 questions each.")
    parser.add_argument("--num_applied", type=int, default=4, help="To apply.")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["TRL_VLM_HALLUC_CACHE"] = str(Path(scratch, "cache"))
        dataset = load_images(args.images, args.annotations)
        time_collect(dataset, args.num_photos, Path(scratch, "scores"))
        time_apply(dataset.take(args.num_applied + 1), Path(scratch, "marked"))


if __name__ == "__main__":
    main()
