"""A vision-language model on this machine as a verifier: it is asked each claim, and writes nothing."""

from collections.abc import Sequence
from itertools import batched
from typing import Any, Self

import torch
from accelerate import PartialState
from torch import Tensor

from trl_vlm_halluc.claims.claim import Claim
from trl_vlm_halluc.kernels import has_native_bf16
from trl_vlm_halluc.models import Policy, load_policy
from trl_vlm_halluc.models.policy import Photo
from trl_vlm_halluc.verifiers.cached import CachedVerifier
from trl_vlm_halluc.verifiers.probe import Probe, question_states
from trl_vlm_halluc.verifiers.questions import question

QUESTIONS_A_PASS = 64  # bounds the memory. They share the photo's prefix
# A model is too sure of its "yes" and "no". These were fitted to SmolVLM-500M's, and are a guess for any other.
SLOPE, OFFSET = 0.35, -0.65


class LocalVerifier(CachedVerifier):
    """The default model is read by its probe, and any other by its log-odds of "no" against "yes"."""

    def __init__(self, policy: Policy, name: str) -> None:
        self.policy, self.name, self.probe = policy, name, Probe.shipped_for(policy)
        self.fingerprint = repr([policy.fingerprint, self.probe or (SLOPE, OFFSET), question("There is a dog.")])

    @classmethod
    def in_fastest_precision(cls, name: str) -> Self:
        """For weights that were published in bf16, as the default's were."""
        dtype = torch.bfloat16 if has_native_bf16(PartialState().device) else torch.float32
        return cls(load_policy(name, dtype=dtype), name)

    def judge(self, image: Any, claims: Sequence[Claim]) -> list[float]:
        photo, questions = self.policy.encode(image), [question(claim.statement) for claim in claims]
        parts = batched(questions, QUESTIONS_A_PASS, strict=False)
        return torch.cat([self._log_odds(photo, part) for part in parts]).sigmoid().tolist()

    @torch.inference_mode()
    def _log_odds(self, photo: Photo, questions: Sequence[str]) -> Tensor:
        policy = self.policy
        if self.probe:
            return self.probe.log_odds(question_states(policy, photo, questions, self.probe.blocks))
        prompts = [policy.prompt(photo, text) for text in questions]
        logits = policy.head.logits(policy.decoder.read(prompts, [[0]] * len(prompts)))
        yes, no = (logits[:, policy.family.first_tokens(word)].logsumexp(1) for word in ("yes", "no"))
        return SLOPE * (no - yes) + OFFSET
