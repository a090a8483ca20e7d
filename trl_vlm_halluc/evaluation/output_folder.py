"""A command's output folder, whose files only the same work may replace."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trl_vlm_halluc.errors import InputError, listed
from trl_vlm_halluc.storage import write_text

SETTINGS = "settings.json"


@dataclass(frozen=True)
class Outputs:
    """The files that one kind of work writes, beside its settings. Other files in the folder are left alone."""

    kind: str
    patterns: tuple[str, ...]

    def present(self, folder: Path) -> list[Path]:
        return [path for pattern in (*self.patterns, SETTINGS) for path in folder.glob(pattern)]

    def check(self, folder: Path, settings: Mapping[str, Any]) -> None:
        """Refuse a folder whose files `start` would delete, unless they came from these same settings."""
        if not (present := self.present(folder)):
            return
        try:
            theirs = dict(json.loads((folder / SETTINGS).read_bytes()))
        except OSError, ValueError, TypeError:
            what = f"already has {listed(path.name for path in present)}"
        else:
            # The fingerprint says which model it is. The name may be another path to the same one.
            differing = [key for key in settings if key != "model" and theirs.get(key) != settings[key]]
            if not differing:
                return
            what = f"holds another {self.kind} (it differs in {listed(differing)})"
        raise InputError(f"{folder} {what}. Choose another --output_dir, or give --overwrite_output_dir.")

    def start(self, folder: Path, settings: Mapping[str, Any]) -> None:
        """The settings go first, so that a killed save can be repeated."""
        for path in self.present(folder):
            path.unlink()
        write_text(folder / SETTINGS, json.dumps(settings, indent=2) + "\n")


def short_digest(value: object) -> str:
    """Stands in the settings for something long."""
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]
