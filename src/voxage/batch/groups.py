"""Short clips travel to a worker together, since sending one costs a tenth of working on it."""

import io
import os
import stat
from collections.abc import Callable, Iterable, Iterator

from voxage.corpus.clips import Clip

_UNKNOWN_BYTES = 2 << 20  # what a pipe or a remote file counts as


def grouped(
    clips: Iterable[Clip], most_clips: Callable[[int], int], most_bytes: int
) -> Iterator[list[Clip]]:
    """Neighbours in a list each. `most_clips` is told how many clips have come so far."""
    group: list[Clip] = []
    n_bytes = 0
    for n_taken, clip in enumerate(clips, 1):
        size = _size(clip)
        if group and n_bytes + size > most_bytes:
            yield group
            group, n_bytes = [], 0
        group.append(clip)
        n_bytes += size
        if len(group) >= most_clips(n_taken) or n_bytes >= most_bytes:
            yield group
            group, n_bytes = [], 0
    if group:
        yield group


def _size(clip: Clip) -> int:
    if isinstance(clip.source, str) and not clip.is_remote:
        try:
            found = os.stat(clip.source)  # noqa: PTH116 (it is faster)
        except (OSError, ValueError):
            return 0  # it will fail at once
        return found.st_size if stat.S_ISREG(found.st_mode) else _UNKNOWN_BYTES
    content = clip.source.getvalue() if isinstance(clip.source, io.BytesIO) else clip.source
    return len(content) if isinstance(content, bytes) else _UNKNOWN_BYTES
