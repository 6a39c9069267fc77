"""Writing files without ever losing one."""

import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from voxage.errors import UsageError

PathLike = str | os.PathLike[str]


@contextmanager
def written_whole(path: Path, *, mode: int = 0o666, durable: bool = True) -> Iterator[BinaryIO]:
    """A file that replaces `path` in one step, so that a crash or a full disk loses nothing.

    `durable` also waits for the disk, which guards against a power cut.
    """
    if path.exists() and not path.is_file():  # a pipe or a device, which must not be replaced
        with path.open("wb") as device:
            yield device
        return
    path = path.resolve()
    partial = path.with_name(f".{secrets.token_hex(8)}.partial{path.suffix}")
    try:
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            if durable:
                os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def check_output(output: Path, inputs: Iterable[PathLike | int]) -> None:
    """Refuse, before any work is done, an output that cannot be written or is an input.

    `inputs` are paths or file descriptors. Links and other spellings of a path are seen through.
    """
    if output.is_dir():
        raise UsageError(f"{output} is a folder. Name a file to write.")
    if not output.parent.is_dir():
        raise UsageError(f"{output} cannot be written: there is no folder {output.parent}.")
    if not os.access(output if output.exists() else output.parent, os.W_OK):
        raise UsageError(f"{output} cannot be written: permission is denied.")
    if output.is_file() and _identity(output) in map(_identity, inputs):
        raise UsageError(f"{output} is also an input, and would be lost. Name another output.")


def _identity(file: PathLike | int) -> tuple[int, int] | None:
    try:
        status = os.stat(file)  # noqa: PTH116 (it may be a descriptor)
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino
