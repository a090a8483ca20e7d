"""Captions through an extractor and a verifier, to verdicts and a fix."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, tee
from types import SimpleNamespace
from typing import Any, NamedTuple

from tqdm.auto import tqdm

from trl_vlm_halluc.claims.claim import Claim, Extractor, PhotoClaims, Verdict
from trl_vlm_halluc.claims.fixing import fix
from trl_vlm_halluc.claims.grammar.extractor import ParserExtractor
from trl_vlm_halluc.claims.grammar.parsing import load_pipeline
from trl_vlm_halluc.claims.replies import non_answer, without_reasoning
from trl_vlm_halluc.claims.verdicts import DEFAULT_STRICTNESS, CheckedCaption, CheckedClaim, verdict_of
from trl_vlm_halluc.clients.progress import with_progress
from trl_vlm_halluc.data.ids import ImageId
from trl_vlm_halluc.errors import InputError
from trl_vlm_halluc.processes import is_main_process, shared
from trl_vlm_halluc.settings import SHARE
from trl_vlm_halluc.storage import short_digest
from trl_vlm_halluc.verifiers.load import VerifierSource, load_extractor, load_verifier

_UNREADABLE = "unreadable"


class Caption(NamedTuple):
    text: str
    image: Any  # whatever `vision.open_image` takes
    image_id: ImageId  # the same for all the captions of one photo


class Checker:
    """An extractor and verifiers, loaded once. See `load_extractor` and `load_verifier`, which gets the `options`."""

    def __init__(
        self,
        verifier: VerifierSource = None,
        extractor: Extractor | str | None = None,
        strictness: float = DEFAULT_STRICTNESS,
        **options: Any,
    ) -> None:
        SHARE.check(SimpleNamespace(strictness=strictness), "strictness")
        self.strictness = strictness
        client_options = {name: value for name, value in options.items() if name not in ("labels", "vocabulary")}
        self.extractor = load_extractor(extractor, **client_options)
        # The fix needs a tree, whoever found the claims.
        self._pipeline = self.extractor.pipeline if isinstance(self.extractor, ParserExtractor) else load_pipeline()
        self.verifier = load_verifier(verifier, **options)

    @property
    def settings(self) -> dict[str, Any]:
        """All that decides a verdict."""
        names = {"verifier": self.verifier.name, "extractor": self.extractor.name, "strictness": self.strictness}
        return names | {"verifier_fingerprint": short_digest(self.verifier.fingerprint)}

    def check(self, captions: Sequence[Caption]) -> list[CheckedCaption]:
        """Each caption's claims and fix, in order. A photo's distinct statements are verified together, and once."""
        checked = _by_photo(captions, lambda photos: shared(lambda part: self._check_photos(photos[part])))
        if any(own.skipped == _UNREADABLE for own in checked) and all(own.skipped for own in checked):
            raise InputError(f"{self.extractor.name} gave no usable list of claims for any caption.")
        claims = [claim for own in checked for claim in own.claims]
        if len(claims) > 1 and all(claim.p_false is None for claim in claims):
            raise InputError(f"The verifier {self.verifier.name} could judge none of the {len(claims)} claims.")
        return checked

    def verdicts(self, captions: Sequence[Caption]) -> list[list[CheckedClaim]]:
        """The claims alone, with no fix and no progress bar, as a reward needs them."""
        texts = list(dict.fromkeys(caption.text for caption in captions))
        claims = dict(zip(texts, self.extractor.extract(texts), strict=True))
        return _by_photo(captions, lambda photos: list(self._judge(photos, claims)))

    def _check_photos(self, photos: list[list[Caption]]) -> list[list[CheckedCaption]]:
        texts = dict.fromkeys(caption.text for captions in photos for caption in captions)
        skipped = {text: reason for text in texts if (reason := non_answer(text))}
        answers = [text for text in texts if text not in skipped]
        extracted = self.extractor.extract(answers)
        extracted = tqdm(
            extracted, "Finding claims", len(answers), unit="caption", delay=2, disable=not is_main_process()
        )
        claims = dict(zip(answers, extracted, strict=True))
        skipped |= {text: _UNREADABLE for text in answers if claims[text] is None}

        def checked(started: Iterable[list[Caption]]) -> Iterator[list[CheckedCaption]]:
            for captions, judged in zip(photos, self._judge(started, claims), strict=True):
                yield [self._fixed(*own, skipped.get(own[0].text)) for own in zip(captions, judged, strict=True)]

        return with_progress(checked, photos, len(photos), "Checking")

    def _judge(
        self, photos: Iterable[list[Caption]], claims: Mapping[str, list[Claim] | None]
    ) -> Iterator[list[list[CheckedClaim]]]:
        def asked(captions: list[Caption]) -> PhotoClaims:
            distinct = {claim.statement: claim for caption in captions for claim in claims.get(caption.text) or ()}
            return PhotoClaims(captions[0].image, captions[0].image_id, list(distinct.values()))

        photos, ahead = tee(photos)
        for captions, probabilities in zip(photos, self.verifier.verify(map(asked, ahead)), strict=True):
            p_false = dict(zip((claim.statement for claim in asked(captions).claims), probabilities, strict=True))
            yield [
                [CheckedClaim(own, p := p_false[own.statement], verdict_of(p, self.strictness)) for own in found or ()]
                for found in (claims.get(caption.text) for caption in captions)
            ]

    def _fixed(self, caption: Caption, claims: list[CheckedClaim], skipped: str | None) -> CheckedCaption:
        fixed = fix(caption.text, [own.claim for own in claims if own.verdict is Verdict.FALSE], self._pipeline)
        return CheckedCaption(caption.image_id, caption.text, without_reasoning(fixed) or "", claims, skipped)


def _by_photo[Result](
    captions: Sequence[Caption], work: Callable[[list[list[Caption]]], Sequence[Sequence[Result]]]
) -> list[Result]:
    """Give `work` each photo's captions together, and put its results back in the captions' order."""
    rows_by_photo: dict[ImageId, list[int]] = {}
    for row, caption in enumerate(captions):
        rows_by_photo.setdefault(caption.image_id, []).append(row)
    results = work([[captions[row] for row in rows] for rows in rows_by_photo.values()])
    by_row = dict(zip(chain(*rows_by_photo.values()), chain(*results), strict=True))
    return [by_row[row] for row in range(len(captions))]
