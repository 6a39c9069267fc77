"""Decide which channels of a recording are different voices."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from voxage.arrays import Bools, Floats
from voxage.errors import AudioError


@dataclass(frozen=True)
class Track:
    channel: int
    samples: Floats
    own: Bools | None


@dataclass(frozen=True)
class Voice:
    number: int | None
    channels: tuple[int, ...]


class ChannelSplitter:
    def __init__(self, sample_rate: int, only: int | None = None) -> None:
        self._only = only
        self._seen = {only or 0}

    def split(self, window: Floats) -> list[Track]:
        if self._only is not None and self._only >= window.shape[1]:
            raise AudioError(f"there is no channel {self._only}.")
        channels = range(window.shape[1]) if self._only is None else [self._only]
        if self._only is None and (window == window[:, :1]).all():
            channels = [0]
        self._seen.update(channels)
        return [Track(c, np.ascontiguousarray(window[:, c]), None) for c in channels]

    def voices(self, speech_s: Mapping[int, float]) -> list[Voice]:
        if len(self._seen) == 1:
            return [Voice(self._only, tuple(self._seen))]
        return [Voice(channel, (channel,)) for channel in sorted(self._seen)]
