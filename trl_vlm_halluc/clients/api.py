"""What the API clients share: concurrency, the picture's encoding, room to reason, and errors."""

import base64
import hashlib
import io
import os
import re
from abc import abstractmethod
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from trl_vlm_halluc import vision
from trl_vlm_halluc.clients.base import REASONING_TOKENS, Reply, Status
from trl_vlm_halluc.clients.cache import CachedClient, Job
from trl_vlm_halluc.clients.reasoning import Draft, Reasoning
from trl_vlm_halluc.errors import InputError, import_extra

CONCURRENCY = 8
TIMEOUT = 120.0
MAX_RETRIES = 8
MAX_SIDE = 2000  # pixels; keeps a camera's photo under the services' limits on size

_OUT_OF_TOKENS = re.compile(r"max_tokens or model output limit was reached")
LIMIT_TOO_HIGH = re.compile(
    r"context (?:length|window|limit)|max_\w*tokens.{0,40}(?:too large|>|must be)", re.IGNORECASE
)


class APIClient(CachedClient):
    """Subclasses name their SDK and implement `_send`. Retries and waiting out rate limits are the SDK's."""

    provider: str  # the prefix of the model's name, the SDK's module and our extra
    sdk_class: str
    key_variable: str
    filter_error: re.Pattern[str]  # some services report their content filter as an HTTP 400
    is_served = True

    def __init__(
        self,
        model: str,
        base_url: str | None = None,
        *,
        concurrency: int = CONCURRENCY,
        timeout: float = TIMEOUT,
        max_retries: int = MAX_RETRIES,
        reasoning_effort: str | None = None,
        reasoning_tokens: int = REASONING_TOKENS,
    ) -> None:
        if concurrency < 1:
            raise InputError(f"concurrency must be at least 1, not {concurrency}.")
        self._module = import_extra(self.provider, self.provider)
        key = os.environ.get(self.key_variable, "").strip()
        if not key and not base_url:
            raise InputError(f"Set {self.key_variable} to use {self.provider}:{model}.")
        self._sdk = getattr(self._module, self.sdk_class)(
            api_key=key or "no-key-was-set",  # a server of one's own may need none, but the SDKs insist
            base_url=base_url,
            timeout=timeout,
            max_retries=max_retries,
        )
        self.model = model
        self.name = f"{self.provider}:{model}"
        # Hashed, because a URL may hold a password and the fingerprint is saved with results.
        identity = f"{self.name} {self._sdk.base_url} {reasoning_effort or ''}".strip()
        self.fingerprint = hashlib.sha256(identity.encode()).hexdigest()
        self.reasoning_effort = reasoning_effort
        self._reasoning = Reasoning(reasoning_tokens, thinks=reasoning_effort not in (None, "none"))
        self.concurrency = concurrency
        self.requests_per_batch = 16 * concurrency

    @abstractmethod
    def _send(self, jpeg: str | None, prompt: str, max_tokens: int) -> Draft:
        """One call to the service. `jpeg` is in base 64."""

    def _reply(self, jpeg: str | None, prompt: str, limit: int, room: int) -> Reply:
        try:
            draft = self._send(jpeg, prompt, limit + room)
        except self._module.BadRequestError as error:
            if self.filter_error.search(str(error)):
                return Reply("", Status.FILTERED)
            if _OUT_OF_TOKENS.search(str(error)):
                draft = Draft("", Status.TOKEN_LIMIT, reasoning="")
            elif room and LIMIT_TOO_HIGH.search(str(error)):  # the room was our idea, and a small context lacks it
                self._reasoning.room = room // 2
                return self._reply(jpeg, prompt, limit, room // 2)
            else:
                raise
        return self._reasoning.read(draft, limit, room) or self._reply(jpeg, prompt, limit, self._reasoning.room)

    def _answer(self, jobs: list[Job], max_new_tokens: int) -> Generator[Reply]:
        pictures = {job.digest: job.image for job in jobs if job.digest}
        errors: list[InputError] = []

        def answer(job: Job) -> Reply:
            if errors:  # the run is about to stop, so start no further call
                raise errors[0]
            try:
                jpeg = jpegs[job.digest] if job.digest else None
                return job.save(self._reply(jpeg, job.prompt, max_new_tokens, self._reasoning.first_room))
            except self._module.APIError as error:
                errors.append(self._explain(error, is_kept=job.path is not None))
            raise errors[0]  # outside the handler: the SDK's exception may quote the key

        # Leaving this block waits for the calls under way, so even Ctrl-C saves what was paid for.
        with ThreadPoolExecutor(self.concurrency) as pool:
            jpegs = dict(zip(pictures, pool.map(encode_jpeg, pictures.values()), strict=True))
            yield from pool.map(answer, jobs)

    def _explain(self, error: Exception, is_kept: bool) -> InputError:
        message = str(error).replace(self._sdk.api_key, "***")[:500]
        if isinstance(error, self._module.AuthenticationError):
            message = f"the key in {self.key_variable} was not accepted."  # the service's text quotes part of it
        advice = " Answers so far are saved: run the same command to go on." if is_kept else ""
        return InputError(f"{self.name}: {message}{advice}")


def encode_jpeg(image: Any, max_side: int = MAX_SIDE, quality: int = 95) -> str:
    """The upright picture in base 64. Encoding it anew leaves its metadata, such as its location, at home."""
    picture = vision.open_image(image).copy()
    picture.thumbnail((max_side, max_side))
    picture.info.clear()
    buffer = io.BytesIO()
    picture.save(buffer, "JPEG", quality=quality, subsampling=0)
    return base64.b64encode(buffer.getvalue()).decode()
