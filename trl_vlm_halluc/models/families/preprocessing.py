"""The few settings in which we depart from a checkpoint's processor. An export keeps them."""

from typing import Any

MAX_IMAGE_TOKENS = 1280  # the default of Qwen's processor class, which its checkpoints raise to 16,384
_NO_THINKING = "{%- set enable_thinking = enable_thinking | default(false) -%}"


def adjust_processor(processor: Any, image_splitting: bool, max_image_tokens: int | None) -> None:
    images = processor.image_processor
    kind = type(images).__name__
    if kind.startswith(("Idefics3", "SmolVLM")):  # as many as 17 tiles, each as costly as the whole photo
        images.do_image_splitting = image_splitting
    if kind.startswith("Qwen2VL"):  # which every later Qwen uses too
        per_token = (images.patch_size * images.merge_size) ** 2
        own = images.size["longest_edge"] // per_token
        pixels = (max_image_tokens or min(own, MAX_IMAGE_TOKENS)) * per_token
        images.size["longest_edge"], images.size["shortest_edge"] = pixels, min(pixels, images.size["shortest_edge"])
    # A verdict is read from a reply's first token, and a reward from its first hundred.
    template = getattr(processor, "chat_template", None)
    if isinstance(template, str) and "enable_thinking" in template and _NO_THINKING not in template:
        processor.chat_template = _NO_THINKING + template
