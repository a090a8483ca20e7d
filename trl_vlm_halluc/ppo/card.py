"""What a run says about itself in public: its recipe and its model card. Neither holds a path, a photo or a key."""

import dataclasses
import json
from collections.abc import Sequence
from typing import Any

from huggingface_hub import ModelCard, ModelCardData

from trl_vlm_halluc.ppo.config import VLMPPOConfig
from trl_vlm_halluc.ppo.trl_base import BaseConfig
from trl_vlm_halluc.rollouts.scoring import reward_name

_SHARED_SETTINGS = ("seed", "max_steps", "warmup_steps", "lr_scheduler_kwargs", "weight_decay", "max_grad_norm")
_PRIVATE_SETTINGS = ("model_init_kwargs", "overwrite_output_dir", "feature_cache_gb")
_METRICS = ("episode", "chair_s", "chair_i", "recall", "f1", "completions/words", "objective/kl_per_token")

_CARD = """---
{metadata}
---

# {name}

An adapter that makes {base} invent fewer objects, trained with PPO by trl-vlm-halluc, a plugin for
[TRL](https://github.com/huggingface/trl).

```bash
trl-vlm-halluc caption --model_name_or_path {location} --images photos --output captions.jsonl
```

```python
from trl_vlm_halluc import load_policy

policy = load_policy("{location}")
print(policy.generate(["photo.jpg"], ["Please describe this image in detail."])[0].text)
```

For a model that stock transformers loads, run `trl-vlm-halluc export {location} --output_dir exported`.

## Metrics

The last values logged. Those without `eval_` are of one rollout's sampled captions, against the training labels.

| metric | value |
|---|---|
{metrics}

## Recipe

```json
{recipe}
```
"""


def recipe(args: VLMPPOConfig, reward_funcs: Sequence[Any]) -> dict[str, Any]:
    """The settings that decide what is learnt."""
    own = set(VLMPPOConfig.__annotations__) & {field.name for field in dataclasses.fields(args)}
    values = BaseConfig.to_dict(args)
    settings = {name: values[name] for name in sorted({*own, *_SHARED_SETTINGS} - set(_PRIVATE_SETTINGS))}
    rewards = [
        {
            "name": reward_name(func),
            **{key: value for key, value in getattr(func, "__dict__", {}).items() if isinstance(value, int | float)},
        }
        for func in reward_funcs
    ]
    return {**settings, "rewards": rewards}


def model_card(
    location: str, base_model: str, settings: dict[str, Any], log_history: list[dict[str, Any]]
) -> ModelCard:
    on_hub = "/" in base_model
    metadata = ModelCardData(
        base_model=base_model if on_hub else None,
        library_name="trl-vlm-halluc",
        pipeline_tag="image-text-to-text",
        tags=["trl", "ppo", "object-hallucination"],
    )
    last = {name: value for row in log_history for name, value in row.items()}
    shown = [name for name in last if name.removeprefix("eval_") in _METRICS]
    return ModelCard(
        _CARD.format(
            metadata=metadata.to_yaml(),
            name=location.rpartition("/")[2],
            base=base_model,
            location=location,
            metrics="\n".join(f"| {name} | {last[name]:.4g} |" for name in shown),
            recipe=json.dumps(settings, indent=2),
        )
    )
