"""Other people's files, fetched once and held to their checksums."""

import hashlib
from pathlib import Path
lazy import urllib.request
lazy from http.client import HTTPException

from trl_vlm_halluc.errors import InputError
from trl_vlm_halluc.storage.files import atomic_path


def download(url: str, sha256: str, path: Path, advice: str) -> Path:
    """`path`, fetched unless it already has this checksum. `advice` ends the message of a failure."""
    if path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == sha256:
        return path
    try:
        with urllib.request.urlopen(url, timeout=20) as response:
            content = response.read()
    except (OSError, HTTPException) as error:
        raise InputError(f"Cannot download {url}: {error}. {advice}") from error
    if hashlib.sha256(content).hexdigest() != sha256:
        raise InputError(f"{url} does not have the published checksum. {advice}")
    with atomic_path(path) as temporary:
        temporary.write_bytes(content)
    return path
