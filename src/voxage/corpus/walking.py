"""Finding the files below a folder."""

import os
from collections.abc import Iterator


def walk_files(folder: str, failures: list[OSError]) -> Iterator[str]:
    """Every file below a folder, in order. Hidden files and folders are passed over.

    Folders that cannot be read are added to `failures`.
    """
    visited: set[str] = set()  # links are followed, so they could lead in a circle
    for parent, folders, files in os.walk(folder, onerror=failures.append, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(name for name in files if not name.startswith(".")):
            yield os.path.join(parent, name)  # noqa: PTH118 (it keeps the user's spelling)
