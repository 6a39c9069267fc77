"""Gather small decoded frames into large blocks, and keep count of where they lie in time."""

from collections.abc import Iterator
from fractions import Fraction
from typing import Any, cast

import av
import numpy as np
from av.audio.frame import AudioFrame
from numpy.typing import NDArray

from voxage.audio.blocks import BLOCK_SAMPLES, Block, check_shape, to_float32

_DTYPES = {"u8": "u1", "s16": "i2", "s32": "i4", "s64": "i8", "flt": "f4", "dbl": "f8"}


class Timeline:
    """Frames wait in FFmpeg's own queue, as converting each costs more than decoding it."""

    def __init__(self) -> None:
        self._queue = av.AudioFifo()
        self._queued_from_s = Fraction(0)

    @property
    def position_s(self) -> Fraction:
        """Where the next frame will begin."""
        n_queued = self._queue.samples
        return self._queued_from_s + (n_queued and Fraction(n_queued, self._queue.sample_rate))

    def add(self, frame: AudioFrame) -> list[Block]:
        """Take a frame, and return the blocks that are now complete."""
        frame.pts = None  # the queue would insist on continuous timestamps
        try:
            self._queue.write(frame)
        except ValueError:  # the rate, layout or sample format has changed
            finished = self.flush()
            self._queue = av.AudioFifo()
            self._queue.write(frame)
            return finished
        return self.flush() if self._queue.samples >= BLOCK_SAMPLES else []

    def add_silence(self, duration_s: float, like: AudioFrame) -> Iterator[Block]:
        yield from self.flush()
        rate, n_channels = like.sample_rate, like.layout.nb_channels
        check_shape(rate, n_channels)
        for n_left in range(round(duration_s * rate), 0, -BLOCK_SAMPLES):
            yield self._place(np.zeros((min(n_left, BLOCK_SAMPLES), n_channels), np.float32), rate)

    def restart_at(self, position_s: Fraction) -> None:
        """Drop what is waiting, and go on from another place."""
        self._queue.read()
        self._queued_from_s = position_s

    def flush(self) -> list[Block]:
        frame = self._queue.read()
        if frame is None:
            return []
        check_shape(frame.sample_rate, frame.layout.nb_channels)
        return [self._place(_samples_of(frame), frame.sample_rate)]

    def _place(self, samples: NDArray[Any], sample_rate: int) -> Block:
        block = Block(to_float32(samples), sample_rate, self._queued_from_s)
        self._queued_from_s = block.end_s
        return block


def _samples_of(frame: AudioFrame) -> NDArray[Any]:
    """Shape (n_samples, n_channels). PyAV's `to_ndarray` lacks 64-bit integers."""
    dtype = _DTYPES[frame.format.packed.name]
    n_values = frame.samples * (1 if frame.format.is_planar else frame.layout.nb_channels)
    planes = [np.frombuffer(cast(bytes, plane), dtype, n_values) for plane in frame.planes]
    return planes[0].reshape(frame.samples, -1) if len(planes) == 1 else np.stack(planes, axis=1)
