"""Caches, whole writes, and the guard that keeps an output from destroying a file."""

lazy from .digests import file_digest, short_digest
lazy from .files import StrPath, absolute_if_local, atomic_path, cache_dir, write_text
lazy from .outputs import Output

__all__ = [
    "Output",
    "StrPath",
    "absolute_if_local",
    "atomic_path",
    "cache_dir",
    "file_digest",
    "short_digest",
    "write_text",
]
