"""A model that runs on this machine."""

from collections.abc import Generator

from trl_vlm_halluc import models
from trl_vlm_halluc.clients.base import Reply, Status
from trl_vlm_halluc.clients.cache import CachedClient, Job
from trl_vlm_halluc.errors import InputError


class LocalClient(CachedClient):
    requests_per_batch = 32  # enough captions to fill a decoding batch; a kill loses no more than these

    def __init__(self, policy: models.Policy, name: str) -> None:
        self.policy = policy
        self.name = name
        self.fingerprint = policy.fingerprint
        self.trained_on = policy.trained_on

    def _answer(self, jobs: list[Job], max_new_tokens: int) -> Generator[Reply]:
        if any(job.image is None for job in jobs):
            raise InputError(
                f"{self.name} is asked only about pictures. For text alone, use openai:NAME or anthropic:NAME; "
                "a language model on this machine works through an OpenAI-compatible server and --base_url."
            )
        # One call, so each picture is encoded once, and its prompts share its prefix.
        completions = self.policy.generate([job.image for job in jobs], [job.prompt for job in jobs], max_new_tokens)
        yield from [
            job.save(Reply(completion.text, Status.TOKEN_LIMIT if completion.truncated else Status.COMPLETE))
            for job, completion in zip(jobs, completions, strict=True)
        ]
