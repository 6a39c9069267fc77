"""Decode a container's sound in blocks, on one unbroken timeline, past any damage."""

from collections.abc import Iterator
from fractions import Fraction

import av
import numpy as np
from av.audio.frame import AudioFrame
from av.container import InputContainer

from voxage.audio.blocks import BLOCK_SAMPLES, Block, check_shape, to_float32
from voxage.audio.container import format_of, sound_of

_DTYPES = {"u8": "u1", "s16": "i2", "s32": "i4", "s64": "i8", "flt": "f4", "dbl": "f8"}


class Decoder:
    def __init__(self, container: InputContainer) -> None:
        self._container = container
        self.sound = sound_of(container)
        self.sound.codec_context.thread_count = 1
        self.position_s = Fraction(0)
        self.damaged_at_s: float | None = None

    def blocks(self, start_s: float) -> Iterator[Block]:
        for packet in self._container.demux(self.sound):
            try:
                frames = packet.decode()
            except av.FFmpegError:
                self.damaged_at_s = float(self.position_s)
                continue
            for frame in frames:
                samples = frame.to_ndarray()
                samples = (
                    samples.T if frame.format.is_planar else samples.reshape(frame.samples, -1)
                )
                block = Block(to_float32(samples), frame.sample_rate, self.position_s)
                self.position_s = block.end_s
                yield block
