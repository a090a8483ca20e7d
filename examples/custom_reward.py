"""Add rewards of your own: one for the whole caption, and one that puts its credit on words.

python examples/custom_reward.py MODEL PHOTOS LABELS
"""

import re
import sys

from trl_vlm_halluc import VLMPPOConfig, VLMPPOTrainer, load_images
from trl_vlm_halluc.rewards import Credit, FaithfulCaptionReward


def one_paragraph(completions, **kwargs):
    return [float("\n" not in caption) for caption in completions]


class NoHedging:
    def credit(self, completions, **kwargs):
        hedge = re.compile(r"\b(?:possibly|likely|perhaps|appears to)\b")
        return [[Credit(*match.span(), -1.0) for match in hedge.finditer(caption)] for caption in completions]

    def __call__(self, completions, **kwargs):
        return [sum(credit.value for credit in credits) for credits in self.credit(completions)]


model, photos, labels = sys.argv[1:]
VLMPPOTrainer(
    model,
    [FaithfulCaptionReward(), one_paragraph, NoHedging()],
    VLMPPOConfig("runs/custom_reward", total_episodes=64, reward_weights=[1.0, 0.2, 0.1]),
    load_images(photos, labels),
).train()
