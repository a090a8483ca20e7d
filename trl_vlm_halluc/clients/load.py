"""From a model's name to its client."""

import os
from typing import Any

from trl_vlm_halluc import models
from trl_vlm_halluc.clients.anthropic_client import AnthropicClient
from trl_vlm_halluc.clients.api import CONCURRENCY, MAX_RETRIES, TIMEOUT
from trl_vlm_halluc.clients.base import REASONING_TOKENS, Client
from trl_vlm_halluc.clients.local import LocalClient
from trl_vlm_halluc.clients.openai_client import OpenAIClient
from trl_vlm_halluc.errors import InputError
from trl_vlm_halluc.storage import StrPath

API_CLIENTS: dict[str, type[OpenAIClient | AnthropicClient]] = {"openai": OpenAIClient, "anthropic": AnthropicClient}


def is_api_model(name: str) -> bool:
    provider, colon, _ = name.partition(":")
    return bool(colon) and provider in API_CLIENTS


def load_client(
    model: Client | StrPath,
    *,
    base_url: str | None = None,
    concurrency: int = CONCURRENCY,
    timeout: float = TIMEOUT,
    max_retries: int = MAX_RETRIES,
    reasoning_effort: str | None = None,
    reasoning_tokens: int = REASONING_TOKENS,
    image_splitting: bool | None = None,
    dtype: str | None = None,
    batch_size: int | None = None,
    max_image_tokens: int | None = None,
) -> Client:
    """The client of `openai:NAME`, `anthropic:NAME`, a Hub id, or a model or adapter. A client is returned as is."""
    if not isinstance(model, str | os.PathLike):
        return model
    name = os.fspath(model)
    if is_api_model(name):
        provider, _, api_model = name.partition(":")
        return API_CLIENTS[provider](
            api_model,
            base_url,
            concurrency=concurrency,
            timeout=timeout,
            max_retries=max_retries,
            reasoning_effort=reasoning_effort,
            reasoning_tokens=reasoning_tokens,
        )
    if base_url:
        raise InputError(f"--base_url is for API models. Did you mean openai:{name}?")
    if reasoning_effort:
        raise InputError("--reasoning_effort is for API models. --reasoning_tokens limits how long a local one thinks.")
    precision: dict[str, Any] = {"dtype": dtype} if dtype else {}
    policy = models.load_policy(name, image_splitting, max_image_tokens=max_image_tokens, **precision)
    return LocalClient(policy, name, reasoning_tokens, batch_size)
