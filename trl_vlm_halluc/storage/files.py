"""Where caches live, and writes that a kill cannot leave half done."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

StrPath = str | os.PathLike[str]


def cache_dir(name: str) -> Path:
    """The folder of one cache, under `TRL_VLM_HALLUC_CACHE` or the user's cache folder."""
    folder = Path(os.environ.get("TRL_VLM_HALLUC_CACHE") or platformdirs.user_cache_dir("trl-vlm-halluc")) / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@contextmanager
def atomic_path(path: StrPath) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` once the block has finished."""
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary = target.with_name(f".{target.name}.{uuid.uuid4().hex}.tmp")
    try:
        yield temporary
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def write_text(path: StrPath, text: str) -> None:
    with atomic_path(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def absolute_if_local(name: str) -> str:
    """A stored name must find a local model again from any working directory. A Hub id stays as it is."""
    return str(Path(name).resolve()) if os.path.exists(name) else name
