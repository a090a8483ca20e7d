"""What a text claims about a photo, and whether that is so: text, then claims, then verdicts, then a fix."""

lazy from .claim import Claim, Extractor, Kind, PhotoClaims, Verdict, Verifier
lazy from .grammar.extractor import ParserExtractor
lazy from .verdicts import CheckedCaption, CheckedClaim

__all__ = [
    "CheckedCaption",
    "CheckedClaim",
    "Claim",
    "Extractor",
    "Kind",
    "ParserExtractor",
    "PhotoClaims",
    "Verdict",
    "Verifier",
]
