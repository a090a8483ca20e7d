"""OpenAI's chat completions, and the servers that copy them."""

import re
from functools import partial
from typing import Any

from trl_vlm_halluc.clients.api import LIMIT_TOO_HIGH, APIClient
from trl_vlm_halluc.clients.base import Status, temperature_of
from trl_vlm_halluc.clients.reasoning import Draft
from trl_vlm_halluc.errors import InputError

_STATUSES = {
    "length": Status.TOKEN_LIMIT,
    "abort": Status.TRUNCATED,  # vLLM's and gateways' words for a reply broken off
    "error": Status.TRUNCATED,
}


class OpenAIClient(APIClient):
    provider = "openai"
    sdk_class = "OpenAI"
    key_variable = "OPENAI_API_KEY"
    filter_error = re.compile(r"content_filter|content_policy_violation|invalid_prompt")

    _is_reasoning_model = False

    def _send(self, jpeg: str | None, prompt: str, max_tokens: int) -> Draft:
        content: Any = prompt
        if jpeg:
            picture = {"type": "image_url", "image_url": {"url": f"data:image/jpeg;base64,{jpeg}"}}
            content = [picture, {"type": "text", "text": prompt}]
        response = self._create([{"role": "user", "content": content}], max_tokens, temperature_of(prompt))
        if not getattr(response, "choices", None):
            raise InputError(f"{self.name}: the server's answer is no chat completion. Check --base_url.")

        choice, usage = response.choices[0], response.usage
        if choice.finish_reason == "content_filter":
            return Draft("", Status.FILTERED)
        message = choice.message
        content = getattr(message, "content", None)
        if refusal := getattr(message, "refusal", None) or _text(content, "refusal"):
            return Draft(refusal, Status.REFUSED)
        thoughts = [getattr(message, name, None) for name in ("reasoning_content", "reasoning")]
        return Draft(
            content if isinstance(content, str) else _text(content, "text", "output_text"),
            _STATUSES.get(choice.finish_reason, Status.COMPLETE),
            getattr(usage, "completion_tokens", None),
            getattr(getattr(usage, "completion_tokens_details", None), "reasoning_tokens", None),
            next((str(text) for text in [*thoughts, _text(content, "thinking", "reasoning")] if text), None),
        )

    def _create(self, messages: list[dict[str, Any]], max_tokens: int, temperature: float) -> Any:
        """Start with `max_tokens`: reasoning models reject it aloud, but some servers ignore its successor silently."""
        effort = {"reasoning_effort": self.reasoning_effort} if self.reasoning_effort else {}
        create = partial(self._sdk.chat.completions.create, model=self.model, messages=messages, **effort)
        if not self._is_reasoning_model:
            try:
                return create(max_tokens=max_tokens, temperature=temperature)
            except self._module.BadRequestError as error:
                is_renamed = "max_completion_tokens" in str(error) and not LIMIT_TOO_HIGH.search(str(error))
                if error.param != "temperature" and not is_renamed:
                    raise
                self._is_reasoning_model = True
        return create(max_completion_tokens=max_tokens)


def _text(content: Any, *kinds: str) -> str:
    """The text of these kinds, where a server sends a message as a list of parts. Mistral's thoughts are lists too."""
    parts = content if isinstance(content, list) else [content] if isinstance(content, dict) else []
    parts = [{"text": part} if isinstance(part, str) else part for part in parts if isinstance(part, str | dict)]
    values = [part.get(kind) or part.get("text") for part in parts if (kind := part.get("type", "text")) in kinds]
    return "".join(value if isinstance(value, str) else _text(value, "text") for value in values)
