"""The files of a run: which are ours, whether a checkpoint is whole, and which to resume from."""

import json
import logging
import re
import shutil
from collections.abc import Iterable
from pathlib import Path

import xxhash

from trl_vlm_halluc.errors import InputError, listed
from trl_vlm_halluc.models import saved
from trl_vlm_halluc.storage import StrPath, write_text
from trl_vlm_halluc.storage.outputs import refuse_inputs

logger = logging.getLogger(__name__)

CRITIC_FILE = "critic.safetensors"
LAST_STEP_FILE = "last_step.safetensors"
RECIPE_FILE = "recipe.json"
SAMPLES_FILE = "sample_captions.jsonl"
MANIFEST_FILE = "checkpoint.json"
_RESULT_FILES = (saved.CONFIG_FILE, saved.WEIGHTS_FILE, CRITIC_FILE, "trainer_state.json", "train_results.json")
_OTHER_FILES = (saved.TRAINING_IMAGES_FILE, SAMPLES_FILE, "all_results.json", "eval_results.json")
_LAST_FILES = (RECIPE_FILE, "README.md")  # names that a user's own files may well have


def checkpoints(folder: StrPath) -> list[Path]:
    """Newest first."""
    found = [path for path in Path(folder).glob("checkpoint-*") if re.fullmatch(r"checkpoint-\d+", path.name)]
    return sorted(found, key=lambda path: -int(path.name.removeprefix("checkpoint-")))


def _has_results(folder: StrPath) -> bool:
    return any((Path(folder) / name).exists() for name in _RESULT_FILES)


def check_free(folder: StrPath) -> None:
    if checkpoints(folder) or _has_results(folder):
        raise InputError(
            f"{folder} already holds a run. Go on with it (--resume_from_checkpoint), replace it "
            "(--overwrite), or choose another output_dir."
        )
    if taken := [name for name in _LAST_FILES if Path(folder, name).exists()]:
        raise InputError(f"{folder} already has {listed(taken)}. Choose another output_dir, or give --overwrite.")


def protect_inputs(folder: StrPath, inputs: Iterable[StrPath]) -> None:
    """Refuse a new run that would replace or delete what it reads, such as the run that it starts from."""
    files = [Path(folder, name) for name in (*_RESULT_FILES, *_OTHER_FILES, *_LAST_FILES)]
    files += [path for checkpoint in checkpoints(folder) for path in checkpoint.rglob("*")]
    refuse_inputs(filter(Path.is_file, files), inputs)


def clear(folder: StrPath) -> None:
    """Delete a run's files, and nothing else in the folder."""
    for checkpoint in checkpoints(folder):
        shutil.rmtree(checkpoint)
    for name in (*_RESULT_FILES, *_OTHER_FILES):
        (Path(folder) / name).unlink(missing_ok=True)


def seal(checkpoint: Path, progress: dict[str, object]) -> None:
    """Record every file's hash. This is written last, so a checkpoint without it was interrupted."""
    files = {
        path.relative_to(checkpoint).as_posix(): _hash(path)
        for path in sorted(checkpoint.rglob("*"))
        if path.is_file() and path.name != MANIFEST_FILE
    }
    manifest = {"format_version": saved.FORMAT_VERSION, **progress, "files": files}
    write_text(checkpoint / MANIFEST_FILE, json.dumps(manifest, indent=2))


def read_manifest(checkpoint: StrPath) -> dict:
    return json.loads((Path(checkpoint) / MANIFEST_FILE).read_bytes())


def _hash(path: Path) -> str:
    return xxhash.xxh3_128_hexdigest(path.read_bytes())


def damaged_file(checkpoint: Path) -> Path | None:
    try:
        files = read_manifest(checkpoint)["files"]
    except FileNotFoundError, ValueError:
        return checkpoint / MANIFEST_FILE
    paths = ((checkpoint / name, expected) for name, expected in files.items())
    return next((path for path, expected in paths if not path.is_file() or _hash(path) != expected), None)


def checkpoint_to_resume(request: StrPath | bool, output_dir: StrPath) -> Path | None:
    """`True` or a run folder means its newest whole checkpoint. A checkpoint given by name is never swapped.

    None means that the run was killed before it finished a save, and starts again.
    """
    folder = Path(output_dir if isinstance(request, bool) else request)
    if not folder.is_dir():
        raise InputError(f"Cannot resume: there is no folder {folder}.")
    if (folder / MANIFEST_FILE).exists() or folder in checkpoints(folder.parent):
        if (damaged := damaged_file(folder)) is None:
            return folder
        whole = next((path for path in checkpoints(folder.parent) if damaged_file(path) is None), None)
        offer = f"The last whole checkpoint is {whole}." if whole else "There is no whole checkpoint beside it."
        raise InputError(f"Cannot resume: {damaged} is missing or damaged. {offer}")

    faults: list[str] = []
    for checkpoint in checkpoints(folder):
        if (damaged := damaged_file(checkpoint)) is None:
            logger.log(logging.WARNING if faults else logging.INFO, " ".join([*faults, f"Resuming from {checkpoint}."]))
            return checkpoint
        faults.append(f"{damaged} is missing or damaged.")
    if not _has_results(folder) and not any((path / MANIFEST_FILE).exists() for path in checkpoints(folder)):
        logger.warning(" ".join([*faults, f"{folder} has not finished a checkpoint, so the run starts again."]))
        return None
    raise InputError(" ".join([f"Cannot resume: {folder} has no whole checkpoint.", *faults]))
