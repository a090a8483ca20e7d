"""An object detector as a verifier of object claims."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from trl_vlm_halluc.claims.claim import Claim, Kind
from trl_vlm_halluc.objects import Vocabulary
from trl_vlm_halluc.verifiers.cached import CachedVerifier
from trl_vlm_halluc.vision import Detector, image_digest, open_image
from trl_vlm_halluc.vision.zero_shot_detectors import ZeroShotDetector

# For a score of 0, the detector's two thresholds, and 1. Between the thresholds, the default verdict is `unsure`.
_P_FALSE = (0.9, 0.31, 0.2, 0.01)


class DetectorVerifier(CachedVerifier):
    """A zero-shot detector looks for whatever is claimed. Any other judges its own classes, and no more."""

    def __init__(self, detector: Detector, vocabulary: Vocabulary) -> None:
        self.detector, self.vocabulary, self.name = detector, vocabulary, detector.name
        self.fingerprint = repr([detector.fingerprint, vocabulary.name, vocabulary.classes, _P_FALSE])

    def judge(self, image: Any, claims: Sequence[Claim]) -> list[float | None]:
        objects = [claim for claim in claims if claim.kind == Kind.OBJECT]
        scores = dict(zip(objects, self._scores(image, objects), strict=True)) if objects else {}
        present, uncertain = self.detector.thresholds
        return [
            None
            if (score := scores.get(claim)) is None
            else float(np.interp(score, (0, uncertain, present, 1), _P_FALSE))
            for claim in claims
        ]

    def _scores(self, image: Any, claims: Sequence[Claim]) -> Sequence[float | None]:
        if isinstance(self.detector, ZeroShotDetector):
            return self.detector.looking_for([claim.subject for claim in claims]).best_scores(open_image(image))
        # A class outside the vocabulary still answers to its own name.
        classes = {key: self.vocabulary.canonical(name) or name.lower() for key, name in self.detector.classes.items()}
        best = dict.fromkeys(classes.values(), 0.0)
        for class_id, score, _ in self.detector.detections(image, image_digest(image)):
            if class_id in classes:
                best[classes[class_id]] = max(best[classes[class_id]], score)
        names = (next((own.name for own in self.vocabulary.find(claim.statement)), claim.subject) for claim in claims)
        return [best.get(name) for name in names]
