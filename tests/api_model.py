"""Replies for `api_server` that any command can use."""

import json
import re

from trl_vlm_halluc.evaluation.judge import CRITERIA


def plausible_reply(call):
    """Stands for an API model, as a judge, as CCEval's reader, or as a captioner."""
    if numbers := re.findall(r"^Description (\d+):", call.prompt, re.MULTILINE):
        return json.dumps({number: dict.fromkeys(CRITERIA, 5) for number in numbers})
    if call.image is None:
        return json.dumps({"objects": ["cat"], "cat": []})
    return "Yes." if call.prompt.startswith("Is there") else "A cat by a cup."
