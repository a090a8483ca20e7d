"""A `datasets` data set with `image`, `image_id` and `objects`, early stopping and TensorBoard.

python examples/dataset_with_callbacks.py MODEL DATASET
tensorboard --logdir runs/callbacks
"""

import sys

from datasets import load_dataset
from transformers import EarlyStoppingCallback

from trl_vlm_halluc import VLMPPOConfig, VLMPPOTrainer

model, dataset_name = sys.argv[1:]
dataset = load_dataset(dataset_name, split="train").train_test_split(test_size=0.2, seed=0)

VLMPPOTrainer(
    model,
    args=VLMPPOConfig(
        "runs/callbacks",
        eval_strategy="epoch",
        save_strategy="epoch",
        metric_for_best_model="f1",
        load_best_model_at_end=True,
        report_to="tensorboard",
    ),
    train_dataset=dataset["train"],
    eval_dataset=dataset["test"],
    callbacks=[EarlyStoppingCallback(early_stopping_patience=2)],
).train()
