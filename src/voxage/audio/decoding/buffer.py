"""Decoded audio that waits to be read: by its track's reader, or by the file's next clip.

Some formats have no exact way to seek. Each clip of such a file would be decoded from the file's
start, which takes quadratic time. So the decoder pauses after one clip, and resumes for the next.
"""

import atexit
import os
import shutil
import stat
import tempfile
import threading
from bisect import bisect_right
from collections import deque
from collections.abc import Generator, Hashable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from fractions import Fraction
from operator import attrgetter
from pathlib import Path
from typing import IO, BinaryIO, cast

import numpy as np
from msgspec import Struct, field, structs

from voxage.audio.blocks import Block
from voxage.audio.decoding.byte_stream import Encoded, ReopenedFile
from voxage.audio.decoding.container import SEEK_FROM_S
from voxage.audio.decoding.file import Cut, Event, Tracks, decode
from voxage.audio.decoding.tracks import Damage
from voxage.audio.options import ReadOptions
from voxage.core.errors import AudioError
from voxage.core.watchdog import heartbeat

_IN_MEMORY_S = 30  # of each track. More than a window waits only if tracks are stored apart.
_OVERLAP_S = 10  # how far a clip may begin before the last one's end, at no cost
_MIN_PAUSED, _MAX_PAUSED = 16, 192  # each may hold a descriptor, and macOS allows 256
_MAX_OVERLAPPING = 4
_MAX_SEEN = 1024
_MAX_SPILLED_BYTES = 1 << 33  # of the paused files but the last


class _Entry(Struct):
    """A block. If it is on disk, its samples are only a shape."""

    block: Block
    end_s: Fraction
    offset: int | None = None


class _TrackQueue(Struct):
    entries: deque[_Entry] = field(default_factory=deque)
    in_memory_s: Fraction = Fraction(0)
    needed_from_s: Fraction = Fraction(0)


class BlockBuffer:
    """The blocks of one decoding, by track. One thread uses it at a time.

    Blocks are dropped once they are read. If it `keeps_all`, they go to a temporary file instead,
    so that clips can come in any order.
    """

    def __init__(self, events: Generator[Event, None, None], *, keeps_all: bool = False) -> None:
        self.damage: list[Damage] = []
        self.cut: Cut | None = None
        self.undecodable: set[int] = set()
        self.n_spilled_bytes = 0
        self.is_reusable = True
        self._events, self._keeps_all = events, keeps_all
        self._tracks: dict[int, _TrackQueue] = {}
        self._start_s = self._dropped_until_s = Fraction(0)
        self._file: IO[bytes] | None = None

    def holds(self, start_s: float) -> bool:
        return start_s >= self._dropped_until_s

    def start_at(self, start_s: float) -> None:
        """Say where the next reading begins, so that no track piles up on the way there."""
        self._start_s = Fraction(start_s)
        for track in self._tracks.values():
            track.needed_from_s = self._start_s

    def tracks(self) -> list[int]:
        """Those that are known so far. A transport stream may gain more."""
        while not self._tracks and self._advance():
            pass
        return list(self._tracks)

    def read(self, number: int) -> Iterator[Block]:
        """A track's blocks, from the one that holds the start."""
        track, reached_s = self._tracks[number], self._start_s
        while True:
            index = bisect_right(track.entries, reached_s, key=attrgetter("end_s"))
            if index < len(track.entries):
                entry = track.entries[index]
                reached_s, track.needed_from_s = entry.end_s, entry.block.start_s
                self._drop(track, track.needed_from_s - _OVERLAP_S)
                yield self._load(entry)
            elif not self._advance():
                return

    def shrink(self) -> None:
        """Give up what was kept for a clip that overlaps the last."""
        for track in self._tracks.values():
            self._drop(track, track.needed_from_s)

    def close(self) -> None:
        self._events.close()
        if self._file is not None:
            self._file.close()

    def _advance(self) -> bool:
        """Take the decoder's next event, if there is one."""
        was_reusable, self.is_reusable = self.is_reusable, False  # an error ends the decoder
        event = next(self._events, None)
        if isinstance(event, Block):
            self._add(event)
        elif isinstance(event, Tracks):
            was_reusable &= not event.skips_ahead
            self.undecodable.update(event.undecodable)
            for number in event.decoded:
                self._tracks.setdefault(number, _TrackQueue(needed_from_s=self._start_s))
        elif isinstance(event, Cut):
            self.cut = event
        elif event is not None and [event] != self.damage[-1:]:
            self.damage.append(event)
        self.is_reusable = was_reusable
        return event is not None

    def _add(self, block: Block) -> None:
        track, entry = self._tracks[block.track], _Entry(block, block.end_s)
        self._drop(track, track.needed_from_s - _OVERLAP_S)
        if self._keeps_all:  # until that would take more than half of the room
            self._keeps_all = self.n_spilled_bytes < shutil.disk_usage(tempfile.gettempdir()).free
        if self._keeps_all or track.in_memory_s > _IN_MEMORY_S + _OVERLAP_S:
            entry = self._spill(entry)
        else:
            track.in_memory_s += entry.end_s - block.start_s
        track.entries.append(entry)
        if entry.end_s <= self._start_s or entry.offset is not None:
            heartbeat()  # the next window may be far off

    def _drop(self, track: _TrackQueue, before_s: Fraction) -> None:
        while not self._keeps_all and track.entries and track.entries[0].end_s <= before_s:
            entry = track.entries.popleft()
            self._dropped_until_s = max(self._dropped_until_s, entry.end_s)
            if entry.offset is None:
                track.in_memory_s -= entry.end_s - entry.block.start_s

    def _spill(self, entry: _Entry) -> _Entry:
        samples, offset = entry.block.samples, self.n_spilled_bytes
        try:
            self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
            self._file.seek(offset)
            self._file.write(samples.data)
            self._file.flush()
        except OSError as error:
            raise AudioError(
                f"its decoded audio cannot be kept in the temporary folder ({error.strerror})."
            ) from error
        self.n_spilled_bytes += samples.nbytes
        shape_only = np.broadcast_to(np.float32(0), samples.shape)
        return _Entry(structs.replace(entry.block, samples=shape_only), entry.end_s, offset)

    def _load(self, entry: _Entry) -> Block:
        if entry.offset is None or self._file is None:
            return entry.block
        self._file.seek(entry.offset)
        samples = np.frombuffer(self._file.read(entry.block.samples.nbytes), np.float32)
        return structs.replace(entry.block, samples=samples.reshape(entry.block.samples.shape))


class _PausedBuffers:
    """The last few files that this process read from a late start."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self._lock = threading.Lock()
        self._paused: list[tuple[Hashable, BlockBuffer]] = []
        self._n_kept = _MIN_PAUSED
        self._seen: deque[Hashable] = deque(maxlen=_MAX_SEEN)

    def take(self, key: Hashable, path: Path, extension: str, options: ReadOptions) -> BlockBuffer:
        with self._lock:
            own = [each for each in reversed(self._paused) if each[0] == key]
            found = next((each for each in own if each[1].holds(options.start_s or 0)), None)
            if own:
                self._paused.remove(found or own[0])
            if not (is_repeat := key in self._seen):
                self._seen.append(key)
            elif not own:  # it was let go too soon: more files take turns than were kept
                self._n_kept = min(self._n_kept + 1, _MAX_PAUSED)
        if found:
            return found[1]
        if own:  # the clips are out of order
            own[0][1].close()
        events = decode(cast(BinaryIO, ReopenedFile(path)), extension, options, is_repeat=is_repeat)
        return BlockBuffer(events, keeps_all=bool(own))

    def put_back(self, key: Hashable, buffer: BlockBuffer) -> None:
        if not buffer.is_reusable:
            buffer.close()
            return
        with self._lock:
            self._paused.append((key, buffer))
            for _, older in self._paused[-_MAX_OVERLAPPING - 1 : -_MAX_OVERLAPPING]:
                older.shrink()
            while len(self._paused) > self._n_kept or (
                sum(each.n_spilled_bytes for _, each in self._paused[:-1]) > _MAX_SPILLED_BYTES
            ):
                self._paused.pop(0)[1].close()

    def close(self) -> None:
        with self._lock:
            while self._paused:
                self._paused.pop()[1].close()


_paused = _PausedBuffers()
atexit.register(_paused.close)
if hasattr(os, "register_at_fork"):  # two processes must never share a temporary file
    os.register_at_fork(after_in_child=_paused.forget)


@contextmanager
def open_buffer(source: Encoded, extension: str, options: ReadOptions) -> Iterator[BlockBuffer]:
    """A buffer that reaches back to the start in `options`."""
    is_late = (options.start_s or 0) > SEEK_FROM_S
    if not is_late or (identity := _identify(source)) is None:
        with closing(BlockBuffer(decode(source, extension, options))) as buffer:
            yield buffer
        return
    key = identity, replace(options, channel=None, start_s=None, end_s=None)
    buffer = _paused.take(key, identity[0], extension, options)
    try:
        yield buffer
    finally:
        _paused.put_back(key, buffer)


def _identify(source: Encoded) -> tuple[Path, tuple[int, ...]] | None:
    """A regular file's path, and what changes when the file does."""
    if not isinstance(source, str | os.PathLike):
        return None
    try:
        found = (path := Path(source).absolute()).stat()
    except (OSError, ValueError):
        return None  # opening it will name the cause
    version = found.st_dev, found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
    return (path, version) if stat.S_ISREG(found.st_mode) else None
