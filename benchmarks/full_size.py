"""The speed workload on LLaVA-1.5-7B and InstructBLIP-7B, built with random weights. It needs a GPU and 15 GB of disk.

    python benchmarks/full_size.py --images PHOTOS [--smoke_test]

Only the small detector is downloaded. `GRPOTrainer` cannot train InstructBLIP, which has no chat template.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

from speed import in_new_process, label, measure, print_table

VOCABULARY = 32064
TEMPLATE = (
    "{% for message in messages %}USER: {% for part in message.content %}"
    "{{ '<image>\n' if part.type == 'image' else part.text }}{% endfor %} {% endfor %}ASSISTANT:"
)
# Few captions at a time keep the key-value cache small: LLaVA needs 0.4 GB for each.
SOFT_PROMPT = {"lora_r": 0, "num_virtual_tokens": 20, "activation_checkpointing": True}
SOFT_PROMPT |= {"local_rollout_forward_batch_size": 8}


def build(name, folder, smoke_test):
    import torch
    import transformers as hf
    from tokenizers import Tokenizer, models, pre_tokenizers

    def tokenizer(size):
        words = ["<unk>", "<s>", "</s>", "<pad>", *(f"w{index}" for index in range(size - 5))]
        backend = Tokenizer(models.WordLevel({word: index for index, word in enumerate(words)}, "<unk>"))
        backend.pre_tokenizer = pre_tokenizers.Whitespace()
        return hf.PreTrainedTokenizerFast(
            tokenizer_object=backend, bos_token="<s>", eos_token="</s>", pad_token="<pad>"
        )

    small = {"num_hidden_layers": 2, "hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2}
    small = small if smoke_test else {}
    text = {"model_type": "llama", "vocab_size": VOCABULARY, "max_position_embeddings": 4096, **small}  # Vicuna-7B
    words = tokenizer(VOCABULARY)
    words.add_tokens(["<image>"], special_tokens=True)
    if name == "LLaVA-1.5-7B":
        vision = hf.LlavaConfig().vision_config.to_dict() | small  # CLIP ViT-L/14 at 336 pixels
        config = hf.LlavaConfig(vision_config=vision, text_config=text, image_token_index=VOCABULARY - 1)
        images = hf.CLIPImageProcessor(size={"shortest_edge": 336}, crop_size={"height": 336, "width": 336})
        processor = hf.LlavaProcessor(images, words, 14, "default", TEMPLATE, num_additional_image_tokens=1)
    else:  # the defaults are ViT-g/14 and its Q-Former
        config = hf.InstructBlipConfig(
            vision_config=small, qformer_config=small, text_config=text, image_token_index=VOCABULARY - 1
        )
        images = hf.BlipImageProcessor(size={"height": 224, "width": 224})
        processor = hf.InstructBlipProcessor(images, words, tokenizer(30522), num_query_tokens=32)
    with torch.device("cuda" if torch.cuda.is_available() else "cpu"):
        hf.AutoModelForImageTextToText.from_config(config, dtype=torch.bfloat16).save_pretrained(folder)
    processor.save_pretrained(folder)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--images", required=True)
    parser.add_argument("--annotations", help="COCO JSON of the photos, in place of a detector.")
    parser.add_argument("--episodes", type=int, default=128)
    parser.add_argument("--smoke_test", action="store_true", help="Shrink the models, to try this script on a CPU.")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        in_new_process(label, args.images, args.episodes // 4, scratch, args.annotations)
        for name in ("LLaVA-1.5-7B", "InstructBLIP-7B"):
            in_new_process(build, name, scratch / "model", args.smoke_test)
            common = {"model_name_or_path": str(scratch / "model"), "total_episodes": args.episodes}
            common |= {"response_length": 4} if args.smoke_test else {}
            runs = {"GRPOTrainer": {}} if name.startswith("LLaVA") else {}
            runs |= {"cold": {}, "cached": {}, "soft prompt, least memory": SOFT_PROMPT}
            results = {side: in_new_process(measure, side, scratch, common | changes) for side, changes in runs.items()}
            print(f"\n{name}")
            print_table(results)
            shutil.rmtree(scratch / "model")


if __name__ == "__main__":
    main()
