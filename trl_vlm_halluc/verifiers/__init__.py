"""Verifiers: each gives a photo's claims their probabilities of being false."""

lazy from .cached import CachedVerifier
lazy from .checker import Caption, Checker
lazy from .load import DEFAULT_VERIFIER, load_verifier

__all__ = ["DEFAULT_VERIFIER", "CachedVerifier", "Caption", "Checker", "load_verifier"]
