"""Probabilities kept on disk, so that no statement about a photo is verified twice and a killed run resumes."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from trl_vlm_halluc.claims.claim import Claim, PhotoClaims
from trl_vlm_halluc.storage import cache_dir, short_digest, write_text
lazy from trl_vlm_halluc.vision import image_digest


class CachedVerifier(ABC):
    """A verifier that judges only what the cache lacks, one photo at a time."""

    name: str
    fingerprint: str  # changes whenever the probabilities may

    @abstractmethod
    def judge(self, image: Any, claims: Sequence[Claim]) -> Sequence[float | None]:
        """The probability that each claim is false, or None where this verifier cannot tell."""

    def verify(self, photos: Iterable[PhotoClaims]) -> Iterator[list[float | None]]:
        for image, _, claims in photos:
            digest = image_digest(image)
            path = cache_dir("verdicts") / short_digest(self.fingerprint) / digest[:2] / f"{digest}.json"
            known: dict[str, float | None] = {}
            with suppress(FileNotFoundError, ValueError):  # a file damaged by a power cut is a miss
                known = json.loads(path.read_bytes())
            if new := [claim for claim in claims if _key(claim) not in known]:
                known |= dict(zip(map(_key, new), self.judge(image, new), strict=True))
                write_text(path, json.dumps(known))
            yield [known[_key(claim)] for claim in claims]


def _key(claim: Claim) -> str:
    return short_digest([claim.kind, claim.statement, claim.subject])
