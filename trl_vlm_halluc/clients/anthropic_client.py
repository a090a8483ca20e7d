"""Anthropic's messages."""

import re
from typing import Any

from trl_vlm_halluc.clients.api import APIClient, finished, out_of_tokens
from trl_vlm_halluc.clients.base import Reply, Status
from trl_vlm_halluc.errors import InputError


class AnthropicClient(APIClient):
    provider = "anthropic"
    sdk_class = "Anthropic"
    key_variable = "ANTHROPIC_API_KEY"
    filter_error = re.compile(r"content filtering", re.IGNORECASE)

    def _send(self, jpeg: str | None, prompt: str, max_new_tokens: int) -> Reply:
        content: list[dict[str, Any]] = [{"type": "text", "text": prompt}]
        if jpeg:
            content.insert(0, {"type": "image", "source": {"type": "base64", "media_type": "image/jpeg", "data": jpeg}})
        response = self._sdk.messages.create(
            model=self.model, max_tokens=max_new_tokens, messages=[{"role": "user", "content": content}]
        )
        if getattr(response, "content", None) is None:
            raise InputError(f"{self.name}: the server's answer is no message. Check --base_url.")

        text = "".join(block.text for block in response.content if block.type == "text").strip()
        if response.stop_reason in ("end_turn", "stop_sequence"):
            return finished(text)
        if response.stop_reason == "refusal":
            return Reply(text, Status.REFUSED)
        if response.stop_reason == "max_tokens" and all(block.type == "text" for block in response.content):
            return out_of_tokens(text, response.usage.output_tokens, max_new_tokens)
        return Reply(text, Status.TRUNCATED)
