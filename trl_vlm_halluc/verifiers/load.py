"""From names to a verifier and an extractor."""

import os
import re
from collections.abc import Sequence
from typing import Any

from trl_vlm_halluc.claims.claim import Extractor, Verifier
from trl_vlm_halluc.errors import InputError, import_object
lazy from trl_vlm_halluc.claims.grammar.extractor import ParserExtractor
lazy from trl_vlm_halluc.clients.load import is_api_model, load_client
lazy from trl_vlm_halluc.models import load_policy
lazy from trl_vlm_halluc.models.loading import is_vision_language_model
lazy from trl_vlm_halluc.objects import VocabularySource, load_vocabulary
lazy from trl_vlm_halluc.storage import StrPath
lazy from trl_vlm_halluc.verifiers.combined import Combined
lazy from trl_vlm_halluc.verifiers.detector import DetectorVerifier
lazy from trl_vlm_halluc.verifiers.local import LocalVerifier
lazy from trl_vlm_halluc.verifiers.served import ServedExtractor, ServedVerifier
lazy from trl_vlm_halluc.vision import load_detector

DEFAULT_VERIFIER = "HuggingFaceTB/SmolVLM-500M-Instruct"
LABELS = "labels"

type VerifierSource = Verifier | StrPath | Sequence[Verifier | StrPath] | None


def load_verifier(
    verifier: VerifierSource = None,
    *,
    labels: Verifier | None = None,
    vocabulary: VocabularySource = None,
    **client_options: Any,
) -> Combined:
    """One or several of: a local model, a detector, `openai:NAME`, `anthropic:NAME`, `module.Class` or a verifier.

    `labels` always takes part, and alone if "labels" is the only name. `client_options` go to `load_client`.
    """
    sources = verifier if isinstance(verifier, list | tuple) else [verifier or DEFAULT_VERIFIER]
    if LABELS in sources and labels is None:
        raise InputError("--verifier labels needs --annotations.")
    others = [_load(source, vocabulary, client_options) for source in sources or [DEFAULT_VERIFIER] if source != LABELS]
    return Combined([labels, *others] if labels else others)


def _load(source: Any, vocabulary: VocabularySource, client_options: dict[str, Any]) -> Verifier:
    if not isinstance(source, str | os.PathLike):
        return source
    name = os.fspath(source)
    if name == DEFAULT_VERIFIER:
        return LocalVerifier.in_fastest_precision(name)
    if is_api_model(name):
        return ServedVerifier(load_client(name, **client_options))
    if name.endswith(".pt"):
        return DetectorVerifier(load_detector(name), load_vocabulary(vocabulary))
    if _is_import_path(name):
        return _own(name, "verifier", "verify")
    if is_vision_language_model(name):
        return LocalVerifier(load_policy(name), name)
    return DetectorVerifier(load_detector(name), load_vocabulary(vocabulary))


def load_extractor(extractor: Extractor | StrPath | None = None, **client_options: Any) -> Extractor:
    """A spaCy pipeline's name or folder, `openai:NAME`, `anthropic:NAME`, `module.Class` or an extractor."""
    if not isinstance(extractor, str | os.PathLike):
        return extractor or ParserExtractor()
    if is_api_model(name := os.fspath(extractor)):
        return ServedExtractor(load_client(name, **client_options))
    return _own(name, "extractor", "extract") if _is_import_path(name) else ParserExtractor(name)


def _is_import_path(name: str) -> bool:
    return bool(re.fullmatch(r"\w+(\.\w+)+", name)) and not os.path.exists(name)


def _own(path: str, kind: str, method: str) -> Any:
    found = import_object(path, kind, ())
    found = found() if isinstance(found, type) else found
    if not (hasattr(found, "name") and hasattr(found, method)):
        raise InputError(f"The {kind} '{path}' needs a `name` and a method `{method}`.")
    return found
