"""Vocabularies: which objects a text mentions, and where."""

lazy from .loading import VocabularySource, load_vocabulary
lazy from .vocabulary import Mention, Vocabulary

__all__ = ["Mention", "Vocabulary", "VocabularySource", "load_vocabulary"]
