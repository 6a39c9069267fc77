"""Writing files without ever losing one."""

import os
import secrets
from collections.abc import Iterable
from pathlib import Path

from voxage.errors import UsageError

PathLike = str | os.PathLike[str]


def write_whole(path: Path, content: bytes, *, mode: int = 0o666, durable: bool = True) -> None:
    """Replace a file in one step, so that a crash or a full disk leaves the old one as it was.

    `durable` also waits for the disk, which guards against a power cut.
    """
    if path.exists() and not path.is_file():  # a pipe or a device, which must not be replaced
        path.write_bytes(content)
        return
    path = path.resolve()
    partial = path.with_name(f".{secrets.token_hex(8)}.partial{path.suffix}")
    try:
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(content)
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
