"""Finding files in a folder as people keep one."""

import os
from collections.abc import Container
from pathlib import Path

from trl_vlm_halluc.data.ids import normalize_path

# Thumbnails and resource forks that Synology, QNAP and macOS's zip leave among the photos.
_HOUSEKEEPING = {"@eaDir", "@Recycle", "__MACOSX", "$RECYCLE.BIN"}


def find_files(folder: Path, suffixes: Container[str]) -> dict[str, Path]:
    """The visible files under `folder` with one of these suffixes in any case, by relative path, sorted."""

    def fail(error: OSError) -> None:
        raise error  # os.walk would skip a folder that it cannot read, in silence

    found, visited = {}, set()
    for parent, subfolders, names in os.walk(folder, onerror=fail, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:  # a link back into the tree
            subfolders.clear()
            continue
        visited.add(real)
        subfolders[:] = sorted(name for name in subfolders if not name.startswith(".") and name not in _HOUSEKEEPING)
        place, within = Path(parent).absolute(), Path(parent).relative_to(folder).as_posix()
        for name in names:
            if not name.startswith(".") and (path := place / name).suffix.lower() in suffixes:
                found[normalize_path(f"{within}/{name}")] = path
    return dict(sorted(found.items()))
