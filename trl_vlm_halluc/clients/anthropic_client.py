"""Anthropic's messages."""

import re
from typing import Any

from trl_vlm_halluc.clients.api import APIClient
from trl_vlm_halluc.clients.base import Status
from trl_vlm_halluc.clients.reasoning import Draft
from trl_vlm_halluc.errors import InputError

_STATUSES = {
    "end_turn": Status.COMPLETE,
    "stop_sequence": Status.COMPLETE,
    "max_tokens": Status.TOKEN_LIMIT,
    "refusal": Status.REFUSED,
}


class AnthropicClient(APIClient):
    provider = "anthropic"
    sdk_class = "Anthropic"
    key_variable = "ANTHROPIC_API_KEY"
    filter_error = re.compile(r"content filtering", re.IGNORECASE)

    def _send(self, jpeg: str | None, prompt: str, max_tokens: int) -> Draft:
        content: list[dict[str, Any]] = [{"type": "text", "text": prompt}]
        if jpeg:
            content.insert(0, {"type": "image", "source": {"type": "base64", "media_type": "image/jpeg", "data": jpeg}})
        options: dict[str, Any] = {}
        if self.reasoning_effort == "none":
            options["thinking"] = {"type": "disabled"}
        elif self.reasoning_effort:
            options["output_config"] = {"effort": self.reasoning_effort}
        response = self._sdk.messages.create(
            model=self.model, max_tokens=max_tokens, messages=[{"role": "user", "content": content}], **options
        )
        if getattr(response, "content", None) is None:
            raise InputError(f"{self.name}: the server's answer is no message. Check --base_url.")

        usage = response.usage
        return Draft(
            "".join(block.text for block in response.content if block.type == "text"),
            _STATUSES.get(response.stop_reason, Status.TRUNCATED),
            getattr(usage, "output_tokens", None),
            getattr(getattr(usage, "output_tokens_details", None), "thinking_tokens", None),
            "" if any("thinking" in block.type for block in response.content) else None,  # a summary at best
        )
