"""Short clips travel to a worker together, since sending one costs a good part of working on it."""

import io
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from voxage.corpus.clips import Clip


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
