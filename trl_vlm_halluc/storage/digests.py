"""Short stand-ins for long values and for files."""

import hashlib
import json
import os

lazy import xxhash

from trl_vlm_halluc.storage.files import StrPath


def short_digest(value: object) -> str:
    """Of anything that JSON can hold, and of paths."""
    return hashlib.sha256(json.dumps(value, default=os.fspath).encode()).hexdigest()[:16]


def file_digest(path: StrPath) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()
