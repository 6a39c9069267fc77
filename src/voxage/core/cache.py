"""A bounded store of arrays on disk, keyed by what they were computed from."""

import hashlib
import logging
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

import msgspec
import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from voxage.core.arrays import NamedArrays
from voxage.core.errors import UsageError
from voxage.core.files import written_whole

DEFAULT_LIMIT_GB = 10.0
_ENTRIES = "??/*.voxage-cache"  # only these are ever counted or deleted, wherever the folder is
_KEPT_WHEN_FULL = 0.8
_CODE = (".py", ".onnx")

log = logging.getLogger(__name__)


def digest(*parts: object) -> str:
    """A key for settings, numbers, strings and other keys."""
    return hashlib.sha256(msgspec.json.encode(parts)).hexdigest()


@cache
def code_digest(*packages: str) -> str:
    """A key for the code and weights of some of voxage's packages, so upgrades start afresh."""
    folders = (Path(__file__).parents[1] / package for package in packages)
    files = sorted(file for folder in folders for file in folder.rglob("*") if file.suffix in _CODE)
    return digest([hashlib.sha256(file.read_bytes()).hexdigest() for file in files])


class Cache:
    """Keeps results for their owner only, and drops the least recently used when it is full.

    A limit of 0 turns it off. Threads and processes can share a folder.
    """

    def __init__(self, folder: Path, limit_bytes: int) -> None:
        self.folder, self.limit_bytes = folder, limit_bytes
        self._used_bytes: int | None = None
        self._lock = threading.Lock()

    @classmethod
    def from_environment(cls) -> "Cache":
        """The cache that `VOXAGE_CACHE` (a folder) and `VOXAGE_CACHE_GB` (its limit) describe."""
        from platformdirs import user_cache_dir  # predicting never needs it

        folder = os.environ.get("VOXAGE_CACHE") or user_cache_dir("voxage")
        limit_gb = os.environ.get("VOXAGE_CACHE_GB") or DEFAULT_LIMIT_GB
        try:
            return cls(Path(folder), max(0, int(float(limit_gb) * 1e9)))
        except (ValueError, OverflowError):
            raise UsageError(f"VOXAGE_CACHE_GB is {limit_gb!r}, not a number such as 10.") from None

    def fetch(self, key: str, compute: Callable[[], NamedArrays]) -> NamedArrays:
        """The arrays stored under `key`, computing and storing them if they are not there."""
        stored = self.get(key)
        return self.put(key, compute()) if stored is None else stored

    def get(self, key: str) -> NamedArrays | None:
        if self.limit_bytes:
            with suppress(OSError, SafetensorError):
                stored = safetensors.numpy.load(self._path(key).read_bytes())
                os.utime(self._path(key))
                return stored
        return None

    def put(self, key: str, arrays: NamedArrays) -> NamedArrays:
        """Store arrays, and return them just as `get` will: in C order."""
        arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
        if self.limit_bytes:
            self._store(self._path(key), safetensors.numpy.save(arrays))
        return arrays

    def used_bytes(self) -> int:
        return sum(size for _, size, _ in self._entries())

    def clear(self) -> None:
        self._shrink_to(0)

    def _path(self, key: str) -> Path:
        return self.folder / key[:2] / f"{key}.voxage-cache"

    def _store(self, path: Path, content: bytes) -> None:
        if len(content) > self.limit_bytes:
            return
        try:
            self._make_room(len(content))
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
            path.parent.mkdir(0o700, exist_ok=True)
            with written_whole(path, mode=0o600, durable=False) as file:
                file.write(content)
        except OSError as error:
            self.limit_bytes = 0
            log.warning("Going on without the cache in %s: %s.", self.folder, error.strerror)

    def _make_room(self, n_bytes: int) -> None:
        with self._lock:
            if self._used_bytes is None:
                self._used_bytes = self.used_bytes()
            if self._used_bytes + n_bytes > self.limit_bytes:
                self._used_bytes = self._shrink_to(_KEPT_WHEN_FULL * self.limit_bytes - n_bytes)
            self._used_bytes += n_bytes

    def _shrink_to(self, most_bytes: float) -> int:
        entries = sorted(self._entries(), reverse=True)
        used = sum(size for _, size, _ in entries)
        while entries and (used > most_bytes or most_bytes <= 0):
            _, size, oldest = entries.pop()
            oldest.unlink(missing_ok=True)
            used -= size
        return used

    def _entries(self) -> list[tuple[int, int, Path]]:
        """Each entry's time of last use, size and path."""
        entries = []
        for path in self.folder.glob(_ENTRIES):
            with suppress(FileNotFoundError):
                status = path.stat()
                entries.append((status.st_mtime_ns, status.st_size, path))
        return entries
