"""OpenAI's chat completions, and the servers that copy them."""

import re
from typing import Any

from trl_vlm_halluc.clients.api import APIClient, finished, out_of_tokens
from trl_vlm_halluc.clients.base import Reply, Status
from trl_vlm_halluc.errors import InputError


class OpenAIClient(APIClient):
    provider = "openai"
    sdk_class = "OpenAI"
    key_variable = "OPENAI_API_KEY"
    filter_error = re.compile(r"content_filter|content_policy_violation|invalid_prompt")

    _is_reasoning_model = False

    def _send(self, jpeg: str | None, prompt: str, max_new_tokens: int) -> Reply:
        content: Any = prompt
        if jpeg:
            picture = {"type": "image_url", "image_url": {"url": f"data:image/jpeg;base64,{jpeg}"}}
            content = [picture, {"type": "text", "text": prompt}]
        response = self._create([{"role": "user", "content": content}], max_new_tokens)
        if not getattr(response, "choices", None):
            raise InputError(f"{self.name}: the server's answer is no chat completion. Check --base_url.")

        choice, usage = response.choices[0], response.usage
        if choice.finish_reason == "content_filter":
            return Reply("", Status.FILTERED)
        if choice.message.refusal:
            return Reply(choice.message.refusal, Status.REFUSED)
        text = (choice.message.content or "").strip()
        if choice.finish_reason == "length":
            if usage is None or usage.completion_tokens is None:
                return out_of_tokens(text, None, max_new_tokens)
            hidden = getattr(usage.completion_tokens_details, "reasoning_tokens", None) or 0
            return out_of_tokens(text, usage.completion_tokens - hidden, max_new_tokens)
        if choice.finish_reason in ("abort", "error"):  # vLLM's and gateways' words for a reply broken off
            return Reply(text, Status.TRUNCATED)
        return finished(text)

    def _create(self, messages: list[dict[str, Any]], max_new_tokens: int) -> Any:
        """Start with `max_tokens`: reasoning models reject it aloud, but some servers ignore its successor silently."""
        create = self._sdk.chat.completions.create
        if not self._is_reasoning_model:
            try:
                return create(model=self.model, messages=messages, max_tokens=max_new_tokens, temperature=0)
            except self._module.BadRequestError as error:
                if error.param != "temperature" and "max_completion_tokens" not in str(error):
                    raise
                self._is_reasoning_model = True
        return create(model=self.model, messages=messages, max_completion_tokens=max_new_tokens)
