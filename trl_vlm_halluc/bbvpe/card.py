"""A router's model card."""

from typing import Any

from huggingface_hub import ModelCardData

_CARD = """---
{metadata}
---

# {name}

A visual-prompt router for {model}, trained by trl-vlm-halluc. It chooses how to mark the objects in a picture, as in
Woo et al., "Black-Box Visual Prompt Engineering for Mitigating Object Hallucination in Large Vision Language Models".

{verdict}

```bash
trl-vlm-halluc router apply --router {location} --images photos --output_dir marked
```

It reads a picture with {encoder}, and its localiser is {localiser}.
These are the mean scores on its {pictures} training pictures:

| visual prompt | {score} |
|---|---|
{scores}
"""


def router_card(location: str, description: dict[str, Any], verdict: str) -> str:
    return _CARD.format(
        metadata=ModelCardData(library_name="trl-vlm-halluc", tags=["visual-prompting", "object-hallucination"]),
        name=location.rpartition("/")[2],
        location=location,
        verdict=verdict,
        encoder=description["training"]["encoder"],
        localiser=description["localiser"]["localiser"],
        scores="\n".join(f"| {name} | {value:.3f} |" for name, value in description["mean_scores"].items()),
        **{key: description[key] for key in ("model", "pictures", "score")},
    )
