"""What the API clients share: concurrency, the picture's encoding, reading how a reply ended, and errors."""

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
from trl_vlm_halluc.clients.base import Reply, Status
from trl_vlm_halluc.clients.cache import CachedClient, Job
from trl_vlm_halluc.errors import InputError, import_extra

CONCURRENCY = 8
TIMEOUT = 120.0
MAX_RETRIES = 8
MAX_SIDE = 2000  # pixels; keeps a camera's photo under the services' limits on size

# Services often decline in plain words, with no flag. "I can't see a dog" is an answer, and so is
# "I can't help with who this is, but the photo shows...".
REFUSAL = re.compile(
    r"(?:(?:I['’]m sorry|I am sorry|sorry|I apologi[sz]e|unfortunately)[,.!]? (?:but )?)?"
    r"I(?: can['’]?t| cannot| won['’]t| will not|(?:['’]m| am) (?:unable|not able) to) "
    r"(?:help|assist|comply|describe|provide|fulfill?|analy[sz]e|process|identify (?:people|individuals|who)|do that)"
    r"(?![^.]*\bbut\b)[^.]*\.?(?!.*\b(?:however|but)\b).{0,120}",
    re.IGNORECASE | re.DOTALL,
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
        self.fingerprint = hashlib.sha256(f"{self.name} {self._sdk.base_url}".encode()).hexdigest()
        self.concurrency = concurrency
        self.requests_per_batch = 16 * concurrency

    @abstractmethod
    def _send(self, jpeg: str | None, prompt: str, max_new_tokens: int) -> Reply:
        """One call to the service. `jpeg` is in base 64."""

    def _answer(self, jobs: list[Job], max_new_tokens: int) -> Generator[Reply]:
        pictures = {job.digest: job.image for job in jobs if job.digest}
        errors: list[InputError] = []

        def answer(job: Job) -> Reply:
            if errors:  # the run is about to stop, so start no further call
                raise errors[0]
            try:
                return job.save(self._send(jpegs[job.digest] if job.digest else None, job.prompt, max_new_tokens))
            except self._module.APIError as error:
                if isinstance(error, self._module.BadRequestError) and self.filter_error.search(str(error)):
                    return Reply("", Status.FILTERED)
                errors.append(self._explain(error))
            raise errors[0]  # outside the handler: the SDK's exception may quote the key

        # Leaving this block waits for the calls under way, so even Ctrl-C saves what was paid for.
        with ThreadPoolExecutor(self.concurrency) as pool:
            jpegs = dict(zip(pictures, pool.map(encode_jpeg, pictures.values()), strict=True))
            yield from pool.map(answer, jobs)

    def _explain(self, error: Exception) -> InputError:
        message = str(error).replace(self._sdk.api_key, "***")[:500]
        if isinstance(error, self._module.AuthenticationError):
            message = f"the key in {self.key_variable} was not accepted."  # the service's text quotes part of it
        return InputError(f"{self.name}: {message} Answers so far are saved: run the same command to go on.")


def encode_jpeg(image: Any, max_side: int = MAX_SIDE, quality: int = 95) -> str:
    """The upright picture in base 64. Encoding it anew leaves its metadata, such as its location, at home."""
    picture = vision.open_image(image).copy()
    picture.thumbnail((max_side, max_side))
    picture.info.clear()
    buffer = io.BytesIO()
    picture.save(buffer, "JPEG", quality=quality, subsampling=0)
    return base64.b64encode(buffer.getvalue()).decode()


def finished(text: str) -> Reply:
    """A reply that the service says ended by itself."""
    if not text:
        return Reply(text, Status.EMPTY)
    return Reply(text, Status.REFUSED if REFUSAL.fullmatch(text) else Status.COMPLETE)


def out_of_tokens(text: str, visible_tokens: int | None, max_new_tokens: int) -> Reply:
    """A reply that ran out of tokens: ours, or fewer. Servers' counts can be a few tokens off."""
    reached_our_limit = visible_tokens is None or visible_tokens >= 0.9 * max_new_tokens
    return Reply(text, Status.TOKEN_LIMIT if text and reached_our_limit else Status.TRUNCATED)
