"""Several verifiers as one."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import tee
from statistics import fmean

from trl_vlm_halluc.claims.claim import PhotoClaims, Verifier
from trl_vlm_halluc.errors import InputError, listed


class Combined:
    """Certainty, as of a label, wins. Otherwise the log-odds are averaged, over those that can judge the claim.

    The mean keeps each one's scale, where a sum would count twice what they all saw in the same photo.
    """

    def __init__(self, verifiers: Sequence[Verifier]) -> None:
        self.verifiers = verifiers
        self.name = " + ".join(verifier.name for verifier in verifiers)
        self.fingerprint = repr([getattr(verifier, "fingerprint", verifier.name) for verifier in verifiers])

    def verify(self, photos: Iterable[PhotoClaims]) -> Iterator[list[float | None]]:
        own, *copies = tee(photos, len(self.verifiers) + 1)
        streams = [verifier.verify(copy) for verifier, copy in zip(self.verifiers, copies, strict=True)]
        for photo in own:
            opinions = [
                _checked(next(stream, ()), photo, by) for by, stream in zip(self.verifiers, streams, strict=True)
            ]
            yield [_pooled([p for p in column if p is not None]) for column in zip(*opinions, strict=True)]


def _checked(given: Sequence[float | None], photo: PhotoClaims, verifier: Verifier) -> Sequence[float | None]:
    if len(given) != len(photo.claims) or any(p is not None and not 0 <= p <= 1 for p in given):
        raise InputError(
            f"The verifier {verifier.name} must give each of the {len(photo.claims)} claims about {photo.image_id} a "
            f"probability from 0 to 1, or None. It gave: {listed(given)}."
        )
    return given


def _pooled(opinions: Sequence[float]) -> float | None:
    if certain := {float(p) for p in opinions if p in (0, 1)}:
        return certain.pop() if len(certain) == 1 else None
    if not opinions:
        return None
    odds = math.exp(fmean(math.log(p / (1 - p)) for p in opinions))
    return min(max(round(odds / (1 + odds), 4), 0.0001), 0.9999)
