"""The view of a channel in which channels are compared: the telephone band, every 10 ms."""

from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import soxr
from msgspec import Struct
from numpy.typing import NDArray

from voxage.audio.frames import FRAMES_PER_S, count_frames, frame_signal
from voxage.core.arrays import Bools, Floats

Complexes: TypeAlias = NDArray[np.complexfloating[Any, Any]]

TINY = 1e-20

_RATE, _LENGTH = 8000, 256
_WINDOW = np.hanning(_LENGTH).astype(np.float32)
_BINS = slice(9, 108)  # 280 to 3350 Hz
_NOISE_FRAMES = 10
_NOISE_QUANTILE = 0.1
_MIN_NOISE_BLOCKS = 10
_PAUSE_UNDER_SPEECH = 0.03
_ACTIVE_OVER_NOISE = 4.0
_PHASE_OVER_NOISE = 1.1
_DYNAMIC_RANGE = 1e-6
_SILENCE = 1e-5  # of the largest magnitude
# Audio lingers in a room or a codec: 3 dB less every 40 ms.
_DECAY_A_FRAME = 0.84
_DECAY_FRAMES = (1, 2, 4, 8, 16)


class Spectrogram(Struct, frozen=True, dict=True):
    """`power` and `phase` (of modulus 1, or 0 in silence) have shape (n_frames, n_bins)."""

    power: Floats
    phase: Complexes

    @classmethod
    def of(cls, samples: Floats, sample_rate: int) -> "Spectrogram":
        n_frames = count_frames(len(samples), sample_rate)
        if sample_rate != _RATE:
            samples = soxr.resample(samples, sample_rate, _RATE, quality="LQ")
        frames = frame_signal(samples - samples.mean(), _RATE, _LENGTH / _RATE)[:n_frames]
        spectrum = np.fft.rfft(frames * _WINDOW, norm="ortho")[:, _BINS]
        magnitude = np.abs(spectrum)
        # Less the mean, digital silence is a constant, whose steady phase would match anything.
        is_silent = magnitude.max(axis=1) < _SILENCE * magnitude.max()
        spectrum[is_silent] = magnitude[is_silent] = 0
        return cls(magnitude**2, spectrum * (1 / (magnitude + TINY)))

    @cached_property
    def level(self) -> Floats:
        """The power of each frame."""
        level: Floats = self.power.sum(axis=1)
        return level

    @cached_property
    def noise(self) -> Floats:
        """The steady background in each bin, from the quietest tenth of the time."""
        blocks = block_sums(self.power, _NOISE_FRAMES) / _NOISE_FRAMES
        rank = int(_NOISE_QUANTILE * len(blocks))
        noise: Floats = np.partition(blocks, rank, axis=0)[rank]
        if len(blocks) < _MIN_NOISE_BLOCKS:  # so short a signal may have no pause in it
            noise *= _PAUSE_UNDER_SPEECH
        return noise + float(_DYNAMIC_RANGE * blocks.max() + TINY)

    @cached_property
    def is_active(self) -> Bools:
        """Frames that stand out from the background."""
        return np.asarray(self.level > _ACTIVE_OVER_NOISE * self.noise.sum())

    @cached_property
    def loudness(self) -> float:
        """Mean power above the background."""
        return float(self.level.mean() - self.noise.sum())

    @cached_property
    def decay_envelope(self) -> Floats:
        """The most power that a copy could show: a frame early, and dying away afterwards."""
        power = self.power.copy()
        np.maximum(power[:-1], self.power[1:], out=power[:-1])
        np.maximum(power[1:], self.power[:-1], out=power[1:])
        for n in _DECAY_FRAMES:
            np.maximum(power[n:], power[:-n] * _DECAY_A_FRAME**n, out=power[n:])
        return power

    @cached_property
    def phase_transform(self) -> Complexes:
        """The Fourier transform over time of every third bin, for correlating at all lags."""
        n_padded = -(-(len(self.phase) + FRAMES_PER_S) // 256) * 256
        # Hum is steady, so its phase would match at every lag. It counts as background.
        phase = self.phase[:, ::3] * (self.power[:, ::3] > _PHASE_OVER_NOISE * self.noise[::3])
        return np.fft.fft(np.ascontiguousarray(phase.T), n_padded, norm="ortho")


def block_sums(values: NDArray[Any], n_frames: int) -> NDArray[Any]:
    """Sums over consecutive blocks of frames. A remainder is left out."""
    whole = values[: len(values) // n_frames * n_frames]
    sums: NDArray[Any] = whole.reshape(-1, n_frames, *values.shape[1:]).sum(axis=1)
    return sums


def delayed(values: NDArray[Any], n_frames: int) -> NDArray[Any]:
    """Move values later in time (earlier, if negative), with zeros where nothing is known."""
    if n_frames == 0:
        return values
    moved = np.zeros_like(values)
    if n_frames > 0:
        moved[n_frames:] = values[:-n_frames]
    else:
        moved[:n_frames] = values[-n_frames:]
    return moved


def smoothed(values: NDArray[Any], reach: int) -> Floats:
    """The mean of each value and its `reach` neighbours on either side."""
    return np.convolve(values, np.full(2 * reach + 1, 1 / (2 * reach + 1)))[reach:-reach]
