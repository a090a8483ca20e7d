"""The user's labels as a verifier of object claims."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from trl_vlm_halluc.claims.claim import Claim, Kind, PhotoClaims, Verdict
from trl_vlm_halluc.claims.listed import match_objects
from trl_vlm_halluc.data.ids import ImageId
from trl_vlm_halluc.objects import Vocabulary
from trl_vlm_halluc.objects.english import plurals

# A label "person" supports "There is a girl" and does not settle it.
_BY_ANOTHER_NAME = 0.1


class LabelVerifier:
    """Judges claims that a class of the vocabulary is there. `labels` has each photo's classes and doubted classes."""

    name = "labels"

    def __init__(self, labels: Mapping[ImageId, tuple[Sequence[str], Sequence[str]]], vocabulary: Vocabulary) -> None:
        self.labels, self.vocabulary = labels, vocabulary

    def verify(self, photos: Iterable[PhotoClaims]) -> Iterator[list[float | None]]:
        for _, image_id, claims in photos:
            yield [self._p_false(claim, image_id) for claim in claims]

    def _p_false(self, claim: Claim, image_id: ImageId) -> float | None:
        if claim.kind != Kind.OBJECT or image_id not in self.labels:
            return None
        present, doubted = self.labels[image_id]
        match = match_objects(claim.statement, present, self.vocabulary, doubted)
        if Verdict.FALSE in match.verdicts.values():
            return 1.0
        if not match.true:
            return None
        return 0.0 if any(claim.subject in (name, *plurals(name)) for name in match.true) else _BY_ANOTHER_NAME
