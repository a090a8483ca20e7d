"""The claim reward in TRL's stock `GRPOTrainer`, which uses its total and not its credit on words.

python examples/grpo_with_our_reward.py SMOLVLM PHOTOS LABELS
"""

import sys

from peft import LoraConfig
from transformers import AutoProcessor
from trl import GRPOConfig, GRPOTrainer

from trl_vlm_halluc import load_images
from trl_vlm_halluc.rewards import ClaimReward

model, photos, labels = sys.argv[1:]
dataset = load_images(photos, labels)
prompt = [{"role": "user", "content": "Please describe this image in detail."}]
processor = AutoProcessor.from_pretrained(model, do_image_splitting=False, padding_side="left")

GRPOTrainer(
    model,
    ClaimReward(min_words=60),
    GRPOConfig(
        "runs/grpo",
        max_steps=2,
        logging_steps=1,
        num_generations=4,
        max_completion_length=150,
        learning_rate=1e-3,
        bf16=False,
        use_vllm=False,  # True, with TRL's vllm extra, samples faster on a GPU
        generation_kwargs={"suppress_tokens": [processor.image_token_id]},  # sampling one would crash the run
    ),
    dataset.add_column("prompt", [prompt] * len(dataset)),
    processing_class=processor,
    peft_config=LoraConfig(target_modules=r".*text_model.*\.(q_proj|v_proj)"),
).train()
