"""The one guard of every command's output.

An input is never written to. Any other file is replaced only with `overwrite`, or if the same job wrote it and it is
unchanged since. Who wrote what is recorded in the cache, as digests: users' folders get no extra file, and a lost
record only means that `overwrite` is asked for.
"""

import json
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from trl_vlm_halluc.errors import InputError, listed
from trl_vlm_halluc.storage.digests import file_digest, short_digest
from trl_vlm_halluc.storage.files import StrPath, cache_dir, write_text

Job = dict[str, str]  # a digest of each setting


class Output:
    """A file, or some files of a folder, that a command will write. Make it before any long work: it refuses at once.

        output = Output(path, "caption", inputs=[annotations], overwrite=overwrite)
        output.claim({"model": client.fingerprint, "prompt": prompt})
        output.write(text)

    Args:
        path: With None, there is nothing to guard or write.
        command: The kind of work. What another command wrote is never this one's.
        files: If `path` is a folder, glob patterns of the files that the work owns there. Others are left alone.
            They are put in place in this order, so the last can mark the folder as whole.
        inputs: Files and folders that the work reads. What is no path, such as None or a Hub id, is passed over.
    """

    def __init__(
        self,
        path: StrPath | None,
        command: str,
        *,
        files: Sequence[str] = (),
        inputs: Iterable[object] = (),
        overwrite: bool = False,
    ) -> None:
        self.path = None if path is None else Path(path)
        self.command, self.overwrite, self.written = command, overwrite, False
        self._patterns, self._job = files, Job()
        self._inputs = [Path(source) for source in inputs if source and isinstance(source, str | os.PathLike)]
        self._place = short_digest([command, self.path and os.path.realpath(self.path)])
        if self.path is not None:
            _check_place(self.path, is_folder=bool(files))
            self._check(self.present())

    def claim(self, job: Mapping[str, object]) -> Self:
        """Name all that decides the content, such as the model and the photos. Refuses another job's files."""
        self._job = {name: short_digest(value) for name, value in job.items()}
        self._check(self.present())
        return self

    @property
    def key(self) -> str:
        """The same only for the same job with the same output."""
        return short_digest([self._place, self._job])

    def present(self) -> list[Path]:
        """The output's files that exist now."""
        return [] if self.path is None else self._files_of(self.path)

    def write(self, text: str) -> None:
        if self.path is not None:
            with self.writing() as staged:
                staged.write_text(text, encoding="utf-8")

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """Yield a scratch file or folder to fill. It takes the output's place once the block has finished."""
        assert self.path is not None
        folder = self.path if self._patterns else self.path.parent
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(".tmp", ".", folder) as name:
            scratch = Path(name).absolute()
            staged = scratch if self._patterns else scratch / self.path.name
            yield staged
            owned = self._files_of(staged)
            others = {path for path in scratch.rglob("*") if path.is_file()}.difference(owned)
            moves = {folder / path.relative_to(scratch): path for path in (*others, *owned)}
            old = list(dict.fromkeys([*self.present(), *filter(Path.exists, moves)]))
            self._check(old)  # again, because someone may have edited a file during a long run
            self._record({target: file_digest(source) for target, source in moves.items()})
            if self._patterns:  # or a kill would leave a mix of two jobs' files
                for path in reversed(old):
                    path.unlink()
            for target, source in moves.items():
                target.parent.mkdir(parents=True, exist_ok=True)
                source.replace(target)
        self.written = True

    def _files_of(self, root: Path) -> list[Path]:
        found = (path for pattern in self._patterns for path in sorted(root.glob(pattern)))
        return [path for path in dict.fromkeys(found if self._patterns else [root]) if path.exists()]

    def _check(self, existing: Sequence[Path]) -> None:
        if not existing:
            return
        if odd := [path for path in existing if not path.is_file()]:
            raise InputError(f"{listed(odd, 3)} cannot be replaced by a file. Choose another output.")
        record = self._read_record()
        own = {path: record[name] for path in existing if (name := self._name(path)) in record}
        # This command's own earlier output may well lie in a folder that it reads, such as a run's.
        refuse_inputs(own, [source for source in self._inputs if not source.is_dir()])
        refuse_inputs([path for path in existing if path not in own], self._inputs)
        if self.overwrite:
            return
        for path in (path for path in existing if path.stat().st_size):
            if path not in own:
                reason = f"exists, and `{self.command}` has no record of writing it"
            elif (job := own[path].get(file_digest(path))) is None:
                reason = f"was changed after `{self.command}` wrote it"
            elif differing := [name for name in self._job if job.get(name) != self._job[name]]:
                reason = f"is from another `{self.command}` job, which differs in {listed(differing)}"
            else:
                continue
            raise InputError(f"{path} {reason}. Choose another output, or give --overwrite.")

    def _name(self, path: Path) -> str:
        return short_digest(path.relative_to(self.path or ""))

    @property
    def _record_file(self) -> Path:
        return cache_dir("outputs") / f"{self._place}.record"

    def _read_record(self) -> dict[str, dict[str, Job]]:
        """For each file, the job behind each content that it may have."""
        try:
            return json.loads(self._record_file.read_bytes())
        except FileNotFoundError, ValueError:
            return {}

    def _record(self, digests: Mapping[Path, str]) -> None:
        """Before the files move, and with the earlier contents kept, so that a killed save can be repeated."""
        record = self._read_record()
        for path, digest in digests.items():
            earlier = [item for item in record.get(self._name(path), {}).items() if item[0] != digest]
            record[self._name(path)] = dict([*earlier[-1:], (digest, self._job)])
        write_text(self._record_file, json.dumps(record))


def refuse_inputs(existing: Iterable[Path], inputs: Iterable[StrPath]) -> None:
    """Raise if one of these files is an input, or a file of an input folder, under any name or link."""
    targets = {_identity(path): path for path in existing}
    for source in inputs if targets else ():
        for path in _files_in(Path(source)):
            if (target := targets.get(_identity(path))) is not None:
                raise InputError(f"Writing {target} would overwrite the input {path}. Choose another output.")


def _identity(path: Path) -> tuple[int, int | str]:
    status = path.stat()
    return status.st_dev, status.st_ino or os.path.realpath(path)  # some network drives number no file


def _files_in(source: Path) -> Iterator[Path]:
    if os.path.isfile(source):
        yield source
    seen = set()
    for parent, subfolders, names in source.walk(follow_symlinks=True):
        if (identity := _identity(parent)) in seen:  # a link back into the tree
            subfolders.clear()
        seen.add(identity)
        yield from filter(Path.is_file, (parent / name for name in names))


def _check_place(path: Path, is_folder: bool) -> None:
    """What would otherwise fail only once the work is done."""
    if not is_folder and path.is_dir():
        raise InputError(f"{path} is a folder. Name a file.")
    folder = (path if is_folder else path.parent).absolute()
    nearest = next(parent for parent in (folder, *folder.parents) if parent.exists())
    if not nearest.is_dir():
        raise InputError(f"Cannot write {path}: {nearest} is not a folder.")
    if not os.access(nearest, os.W_OK):
        raise InputError(f"Cannot write {path}: the folder {nearest} is read-only.")
