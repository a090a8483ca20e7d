"""Answers kept on disk, so that a killed run resumes."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from trl_vlm_halluc import vision
from trl_vlm_halluc.clients.base import Reply, Request, Sampled, Status
from trl_vlm_halluc.clients.unfinished import current_job
from trl_vlm_halluc.errors import InputError
from trl_vlm_halluc.storage import cache_dir, write_text

FORMAT_VERSION = 2


class Job(NamedTuple):
    """One prompt about one picture, and the file that holds its answer."""

    image: Any
    digest: str | None
    prompt: str
    key: str
    path: Path | None  # None where no answer may be kept

    def load(self) -> Reply | None:
        if self.path is None:
            return None
        try:
            text, status = json.loads(self.path.read_bytes())
            return Reply(text, Status(status))
        except FileNotFoundError, ValueError:  # a file damaged by a power cut is asked for again
            return None

    def save(self, reply: Reply) -> Reply:
        if reply.answered and self.path:
            write_text(self.path, json.dumps(reply))
        return reply


class CachedClient(ABC):
    """A client that sends its model only what the cache lacks."""

    name: str
    fingerprint: str
    trained_on: Sequence[dict[str, Any]] = ()
    requests_per_batch: int
    is_served = False  # its weights can change while its fingerprint stays

    @abstractmethod
    def _answer(self, jobs: list[Job], max_new_tokens: int) -> Generator[Reply]:
        """Yield the jobs' replies in order, calling `job.save` the moment that each arrives."""

    def ask(self, requests: Iterable[Request], max_new_tokens: int) -> Iterator[list[Reply]]:
        if max_new_tokens < 1:
            raise InputError(f"max_new_tokens must be at least 1, not {max_new_tokens}.")
        remaining = iter(requests)
        while batch := [self._jobs(request, max_new_tokens) for request in islice(remaining, self.requests_per_batch)]:
            distinct = {job.key: job for jobs in batch for job in jobs}
            replies = {key: reply for key, job in distinct.items() if (reply := job.load())}
            if self.is_served and (unfinished := current_job.get()):
                unfinished.note_loaded(replies)
            missing = [job for key, job in distinct.items() if key not in replies]
            with closing(self._answer(missing, max_new_tokens)) as fresh:
                for jobs in batch:
                    for job in jobs:
                        if job.key not in replies:
                            replies[job.key] = next(fresh)
                    yield [replies[job.key] for job in jobs]

    def count_calls(self, requests: Iterable[Request], max_new_tokens: int) -> int:
        """How many replies `ask` would have to get from the model."""
        jobs = (job for request in requests for job in self._jobs(request, max_new_tokens))
        return len({job.key for job in jobs if job.load() is None})

    def _jobs(self, request: Request, max_new_tokens: int) -> list[Job]:
        unfinished = current_job.get()
        folder = (unfinished.folder if unfinished else None) if self.is_served else cache_dir("replies")
        digest = None if request.image is None else vision.image_digest(request.image)
        jobs = []
        for prompt in request.prompts:
            draw = (prompt.draw, prompt.temperature) if isinstance(prompt, Sampled) else ()
            identity = json.dumps([FORMAT_VERSION, self.fingerprint, digest, prompt, max_new_tokens, *draw])
            key = hashlib.sha256(identity.encode()).hexdigest()
            jobs.append(Job(request.image, digest, prompt, key, folder and folder / key[:2] / f"{key}.json"))
        return jobs
