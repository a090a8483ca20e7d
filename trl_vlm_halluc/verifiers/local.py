"""A vision-language model on this machine as a verifier: it is asked each claim, and writes nothing."""

from collections.abc import Sequence
from itertools import batched
from typing import Any

import torch

from trl_vlm_halluc.claims.claim import Claim
from trl_vlm_halluc.models import Policy
from trl_vlm_halluc.verifiers.cached import CachedVerifier
from trl_vlm_halluc.verifiers.questions import question

QUESTIONS_A_PASS = 64  # bounds the memory. They share the photo's prefix


class LocalVerifier(CachedVerifier):
    def __init__(self, policy: Policy, name: str) -> None:
        self.policy, self.name, self.fingerprint = policy, name, policy.fingerprint

    @torch.inference_mode()
    def judge(self, image: Any, claims: Sequence[Claim]) -> list[float]:
        photo = self.policy.encode(image)
        yes, no = map(self.policy.family.first_tokens, ("yes", "no"))
        found = []
        for part in batched(claims, QUESTIONS_A_PASS, strict=False):
            prompts = [self.policy.prompt(photo, question(claim.statement)) for claim in part]
            logits = self.policy.head.logits(self.policy.decoder.read(prompts, [[0]] * len(prompts)))
            found += (logits[:, no].logsumexp(1) - logits[:, yes].logsumexp(1)).sigmoid().tolist()
        return found
