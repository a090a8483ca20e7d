"""Prompts against hallucination that need no training."""

import random

# Quoted from Appendix H of "Mitigating Object Hallucination in Large Vision Language Model with Human-Free
# Reinforcement Learning" (anonymous authors).
HARD_PROMPTS = (
    "Please don't hallucinate the objects in the image.",
    "Provide captions based on specific, easily identifiable elements.",
    "Generate captions that reflect plausible scenarios and avoid fantastical or improbable elements.",
    "Describe only what is clearly visible in the image and avoid making assumptions about hidden or obscured objects.",
    "Refrain from extrapolating beyond what is evident in the image; captions should stay closely tied to observable "
    "elements.",
    "Discourage the generation of captions that involve imaginative or metaphorical representations of the scene.",
    "Keep captions focused on the central objects or subjects in the image, avoiding unnecessary details or peripheral "
    "elements.",
    "Generate captions with certainty, avoiding speculative language or uncertain descriptions of the depicted scene.",
    "Do not create captions that rely on external context or background information not present in the image.",
    "Refrain from incorporating abstract or conceptual ideas into the captions; stick to tangible, visible elements.",
    "Favor literal and straightforward language in captions, avoiding figurative expressions or interpretations.",
)


def with_hard_prompt(prompt: str, image_id: object, seed: int) -> str:
    """Put a random hard prompt first, as the paper does. A photo draws the same one whatever else is in the folder."""
    return f"{random.Random(f'{seed} {image_id}').choice(HARD_PROMPTS)} {prompt}"
