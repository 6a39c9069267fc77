"""Short clips travel to a worker together, since sending one costs a good part of working on it."""

import io
import os
import stat
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from voxage.core.watchdog import Watchdog
from voxage.corpus.clips import Clip

_SMALL_BYTES = 1 << 20


def bytes_held(clip: Clip) -> int:
    """What it holds in memory. A file's name holds nothing."""
    content = clip.source.getvalue() if isinstance(clip.source, io.BytesIO) else clip.source
    if isinstance(content, np.ndarray):
        return content.nbytes
    return len(content) if isinstance(content, bytes) else 0


def grouped(
    clips: Iterable[Clip],
    most_clips: Callable[[int], int],
    enough_bytes: int,
    size_of: Callable[[Clip], int] = bytes_held,
) -> Iterator[list[Clip]]:
    """Neighbours in a list each. `most_clips` is told how many clips have come so far."""
    group, n_bytes = [], 0
    for n_taken, clip in enumerate(clips, 1):
        group.append(clip)
        n_bytes += size_of(clip)
        if len(group) >= most_clips(n_taken) or n_bytes >= enough_bytes:
            yield group
            group, n_bytes = [], 0
    if group:
        yield group


def only_small_together(groups: Iterable[list[Clip]], timeout_s: float) -> Iterator[list[Clip]]:
    """Break up each group that holds anything but small files.

    Long files should be spread over the cores, and a pipe cannot be read again if a group fails.
    """
    # Looking at a file on a dead disk can stall too.
    are_small = Watchdog[list[Clip], bool](
        lambda group: all(map(_is_small, group)), lambda *_: False, timeout_s
    )
    for group in groups:
        yield from [group] if len(group) == 1 or are_small(group) else ([clip] for clip in group)


def _is_small(clip: Clip) -> bool:
    if not isinstance(clip.source, str):
        return bytes_held(clip) <= _SMALL_BYTES
    try:
        found = None if clip.is_remote else os.stat(clip.source)  # noqa: PTH116 (it is faster)
    except (OSError, ValueError):
        return True  # it will fail at once
    return bool(found and stat.S_ISREG(found.st_mode) and found.st_size <= _SMALL_BYTES)
