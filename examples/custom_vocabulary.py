"""Train on your own classes. LABELS is JSON such as {"bay_3.jpg": ["pallet", "forklift"]}.

python examples/custom_vocabulary.py MODEL PHOTOS LABELS
"""

import sys

from trl_vlm_halluc import VLMPPOConfig, VLMPPOTrainer, load_images
from trl_vlm_halluc.rewards import FaithfulCaptionReward

model, photos, labels = sys.argv[1:]
vocabulary = {"forklift": ["lift truck"], "pallet": ["skid"], "person": ["worker", "man", "woman"]}

VLMPPOTrainer(
    model,
    FaithfulCaptionReward(vocabulary),
    VLMPPOConfig("runs/custom_vocabulary", total_episodes=64),
    load_images(photos, labels, vocabulary=vocabulary),
).train()
