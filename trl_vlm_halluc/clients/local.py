"""A model that runs on this machine."""

from collections.abc import Generator

from trl_vlm_halluc import models
from trl_vlm_halluc.clients.base import REASONING_TOKENS, Reply, Status, temperature_of
from trl_vlm_halluc.clients.cache import CachedClient, Job
from trl_vlm_halluc.clients.progress import report_progress
from trl_vlm_halluc.clients.reasoning import Draft, Reasoning
from trl_vlm_halluc.errors import InputError
lazy from trl_vlm_halluc.models.generation import Sampling

REASONING_BATCH = 4  # memory for a reply's tokens is allocated in advance, and reasoning may take thousands


class LocalClient(CachedClient):
    requests_per_batch = 32  # enough captions to fill a decoding batch; a kill loses no more than these

    def __init__(
        self, policy: models.Policy, name: str, reasoning_tokens: int = REASONING_TOKENS, batch_size: int | None = None
    ) -> None:
        self.policy, self.batch_size = policy, batch_size
        self.requests_per_batch = max(self.requests_per_batch, batch_size or 0)
        self.name = name
        self.fingerprint = policy.fingerprint
        self.trained_on = policy.trained_on
        self._reasoning = Reasoning(reasoning_tokens)

    def _answer(self, jobs: list[Job], max_new_tokens: int) -> Generator[Reply]:
        if any(job.image is None for job in jobs):
            raise InputError(
                f"{self.name} is asked only about pictures. For text alone, use openai:NAME or anthropic:NAME; "
                "a language model on this machine works through an OpenAI-compatible server and --base_url."
            )
        replies: dict[str, Reply | None] = {}
        for temperature in sorted({temperature_of(job.prompt) for job in jobs}):
            alike = [job for job in jobs if temperature_of(job.prompt) == temperature]
            replies |= self._replies(alike, max_new_tokens, self._reasoning.first_room)
            again = [job for job in alike if replies[job.key] is None]
            replies |= self._replies(again, max_new_tokens, self._reasoning.room)
        yield from (replies[job.key] or Reply("", Status.TRUNCATED) for job in jobs)

    def _replies(self, jobs: list[Job], limit: int, room: int) -> dict[str, Reply | None]:
        if not jobs:
            return {}
        if room:  # the other half of the context is for the photo
            room = max(0, min(room, self.policy.family.context_length // 2 - limit))
        images, report = [job.image for job in jobs], report_progress.get()
        photos = len(set(map(id, images)))
        sampling = None
        if temperature := temperature_of(jobs[0].prompt):
            sampling = Sampling.seeded(temperature, [int(job.key, 16) for job in jobs], limit + room)
        # One call, so each picture is encoded once, and its prompts share its prefix.
        completions = self.policy.generate(
            images,
            [job.prompt for job in jobs],
            limit + room,
            batch_size=self.batch_size or (REASONING_BATCH if room else None),
            progress=lambda share: report(share * photos),
            sampling=sampling,
        )
        replies = {}
        for job, completion in zip(jobs, completions, strict=True):
            status = Status.TOKEN_LIMIT if completion.truncated else Status.COMPLETE
            reply = self._reasoning.read(Draft(completion.text, status, len(completion.token_ids)), limit, room)
            replies[job.key] = reply and job.save(reply)
        return replies
