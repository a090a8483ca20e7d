"""A bounded disk cache of image features, shared by epochs, runs and processes."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import torch
import xxhash
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from trl_vlm_halluc.storage import atomic_path, cache_dir

Features = dict[str, Tensor]
DEFAULT_CACHE_GB = 10.0


def fingerprint(tensors: Iterable[Tensor], *settings: object) -> str:
    """A hash of values, not of names: two models in one folder, or under one Hub id, never share a cache."""
    digest = xxhash.xxh3_128(repr(settings).encode())
    for tensor in tensors:
        digest.update(tensor.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


class FeatureCache:
    """One file a picture and encoder. Past `max_gb`, the files unused for longest go; with 0, nothing is kept."""

    def __init__(self, encoder_key: str, max_gb: float = DEFAULT_CACHE_GB) -> None:
        self.encoder_key = encoder_key
        self.max_bytes = int(max_gb * 1e9)
        self._room = 0  # bytes that may be written before the folder is measured again

    def get(self, digest: str, encode: Callable[[], Features]) -> Features:
        if not self.max_bytes:
            return encode()
        path = cache_dir("features") / f"{self.encoder_key}-{digest}.safetensors"
        with suppress(FileNotFoundError, SafetensorError):  # a damaged entry is a miss
            features = load(path.read_bytes())
            os.utime(path)
            return features

        features = encode()
        data = save({name: tensor.contiguous() for name, tensor in features.items()})
        with atomic_path(path) as temporary:
            temporary.write_bytes(data)
        self._room -= len(data)
        if self._room < 0:
            self._evict(path.parent)
        return features

    def _evict(self, folder: Path) -> None:
        """Trim to nine tenths of the limit, so that the folder is not listed on every write."""
        entries = []
        for path in folder.iterdir():
            with suppress(FileNotFoundError):  # another process may be evicting too
                status = path.stat()
                entries.append((status.st_mtime_ns, status.st_size, path))
        used = sum(size for _, size, _ in entries)
        for _, size, path in sorted(entries):
            if used <= 0.9 * self.max_bytes:
                break
            if path.suffix == ".safetensors":  # not a write in progress
                path.unlink(missing_ok=True)
                used -= size
        self._room = min(self.max_bytes - used, self.max_bytes // 10)
