"""`check`'s seconds a caption and memory on photos not seen before, beside one stock forward pass a claim.

    python benchmarks/check_speed.py CAPTIONS --images PHOTOS

Loading the models is not timed. The stock side gets the same questions and the same preprocessing, for the first few
captions only, since it is slow.
"""

import argparse
import os
import resource
import tempfile
import time

import torch
from transformers import AutoModelForImageTextToText, AutoProcessor

from trl_vlm_halluc.data import ImageIndex, read_caption_rows
from trl_vlm_halluc.data.photos import find_photos
from trl_vlm_halluc.verifiers import DEFAULT_VERIFIER, Caption, Checker
from trl_vlm_halluc.verifiers.questions import question
from trl_vlm_halluc.vision import open_image


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("captions")
    parser.add_argument("--images", required=True)
    parser.add_argument("--stock_captions", type=int, default=1)
    args = parser.parse_args()
    rows, paths = read_caption_rows(args.captions), find_photos(args.images)
    names = ImageIndex({name: name for name in paths}).resolve([row.image_id for row in rows])
    captions = [Caption(row.text, paths[name], name) for row, name in zip(rows, names, strict=True)]

    with tempfile.TemporaryDirectory() as os.environ["TRL_VLM_HALLUC_CACHE"]:
        checker, start = Checker(), time.perf_counter()
        checked = checker.check(captions)
        ours = (time.perf_counter() - start) / len(captions)
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    statements = [{own.claim.statement for own in caption.claims} for caption in checked]
    claims = sum(map(len, statements)) / len(captions)

    model = AutoModelForImageTextToText.from_pretrained(DEFAULT_VERIFIER, dtype=torch.float32)
    processor = AutoProcessor.from_pretrained(DEFAULT_VERIFIER, do_image_splitting=False)
    start = time.perf_counter()
    for caption, asked in zip(captions[: args.stock_captions], statements, strict=False):
        for statement in asked:
            content = [
                {"type": "image", "image": open_image(caption.image)},
                {"type": "text", "text": question(statement)},
            ]
            options = {"add_generation_prompt": True, "tokenize": True, "return_dict": True, "return_tensors": "pt"}
            with torch.inference_mode():
                model(
                    **processor.apply_chat_template([{"role": "user", "content": content}], **options), logits_to_keep=1
                )
    stock = (time.perf_counter() - start) / sum(map(len, statements[: args.stock_captions]))
    print(
        f"{len(captions)} captions with {claims:.1f} distinct claims each: {ours:.2f} s a caption, in {memory:.2f} GB."
    )
    print(f"Stock: {stock:.2f} s a claim, so {stock * claims:.1f} s a caption. That is {stock * claims / ours:.1f}x.")


if __name__ == "__main__":
    main()
