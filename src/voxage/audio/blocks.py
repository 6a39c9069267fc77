"""Blocks of samples: made by a decoder or from an array, then resampled and cut into windows."""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import soxr
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from voxage.audio.options import MAX_CHANNELS, MAX_SAMPLE_RATE, MIN_SAMPLE_RATE
from voxage.core.arrays import Floats
from voxage.core.errors import AudioError, UsageError

BLOCK_SAMPLES = 1 << 16
# Admits floats on the scale of 32-bit integers, and keeps their power within float32.
MAX_AMPLITUDE = 2.0**32


class ChannelId(NamedTuple):
    """A channel of an audio track. The track is None in a file that has only one."""

    track: int | None
    channel: int


class Block(Struct, frozen=True, dict=True):
    """Float32 samples of shape (n_samples, n_channels), and where in the audio they begin."""

    samples: Floats
    sample_rate: int
    start_s: Fraction
    track: int = 0

    @cached_property
    def end_s(self) -> Fraction:
        return self.start_s + Fraction(len(self.samples), self.sample_rate)

    def between(self, start_s: float, end_s: float | None) -> "Block":
        """The part within these times, each rounded to the nearest sample. It may be empty."""
        if not start_s and end_s is None:  # the usual case, and fractions are slow
            return self
        first = self._index(start_s)
        last = None if end_s is None else self._index(end_s)
        offset_s = Fraction(first, self.sample_rate)
        return replace(self, samples=self.samples[first:last], start_s=self.start_s + offset_s)

    def _index(self, time_s: float) -> int:
        index = round(Fraction(time_s) * self.sample_rate) - round(self.start_s * self.sample_rate)
        return min(max(index, 0), len(self.samples))


def to_float32(samples: NDArray[Any], bits: int | None = None) -> Floats:
    """A C-ordered copy, with integers of `bits` bits (default: their type's) scaled to [-1, 1)."""
    with np.errstate(over="ignore", invalid="ignore"):  # check_finite reports these
        floats = samples.astype(np.float32, order="C")
    if samples.dtype.kind == "f":
        return floats
    floats *= 2.0 ** (1 - (bits or 8 * samples.dtype.itemsize))
    if samples.dtype.kind == "u":
        floats -= 1
    return floats


def check_shape(sample_rate: int, n_channels: int) -> None:
    """Refuse a rate or a channel count that no recording of speech has."""
    if not MIN_SAMPLE_RATE <= sample_rate <= MAX_SAMPLE_RATE:
        raise AudioError(
            f"the sample rate is {sample_rate} Hz, outside {MIN_SAMPLE_RATE} to "
            f"{MAX_SAMPLE_RATE} Hz. Correct the header if it is wrong, or resample the audio."
        )
    if n_channels > MAX_CHANNELS:
        raise AudioError(
            f"there are {n_channels} channels, and the limit is {MAX_CHANNELS}. "
            "Extract those that hold speech."
        )


def check_finite(block: Block) -> None:
    """Refuse samples that would put NaN in every result."""
    if block.samples.min() >= -MAX_AMPLITUDE and block.samples.max() <= MAX_AMPLITUDE:
        return
    first = int(np.argmin((np.abs(block.samples) <= MAX_AMPLITUDE).all(axis=1)))
    raise AudioError(
        "the audio has samples that are NaN, infinite or impossibly large, the first at "
        f"{float(block.start_s) + first / block.sample_rate:.2f} s. "
        "Check the program that made it or, if it has no header, the encoding."
    )


def none_numbered(kind: str, number: int | None, n_held: int) -> str:
    """The message for a channel or a track that does not exist."""
    held = f"only {kind} 0" if n_held == 1 else f"{kind}s 0 to {n_held - 1}"
    return f"there is no {kind} {number}: the recording has {held}."


def time_first(array: NDArray[Any]) -> NDArray[Any]:
    """A view of shape (n_samples, n_channels). The longer axis is taken to be time."""
    if array.dtype.kind not in "iuf":
        raise UsageError(f"samples must be integers or floats, not {array.dtype}.")
    if array.ndim not in (1, 2):
        raise UsageError(
            "samples must have shape (n_samples,), (n_samples, n_channels) or "
            f"(n_channels, n_samples), not {array.shape}."
        )
    array = np.asarray(array)
    if array.ndim == 1:
        return array[:, None]
    return array.T if array.shape[1] > array.shape[0] else array


def array_blocks(array: NDArray[Any], sample_rate: int) -> Iterator[Block]:
    """Convert an array of shape (n_samples, n_channels) a block at a time."""
    if array.size == 0:
        raise AudioError("the array is empty.")
    check_shape(sample_rate, array.shape[1])
    bits = _bits_in_use(array)
    for first in range(0, len(array), BLOCK_SAMPLES):
        samples = to_float32(array[first : first + BLOCK_SAMPLES], bits)
        yield Block(samples, sample_rate, Fraction(first, sample_rate))


def _bits_in_use(array: NDArray[Any]) -> int | None:
    """The depth of PCM that a wide integer type holds: `np.array(list_of_int16)` is int64."""
    if array.dtype.kind == "f" or array.dtype.itemsize <= 2:
        return None
    needed = max(int(array.max()), ~int(array.min())).bit_length() + (array.dtype.kind == "i")
    return next(bits for bits in (16, 24, 32, 64) if bits >= needed)


def resample(blocks: Iterable[Block], sample_rate: int) -> Iterator[Floats]:
    """The samples of `blocks` at one rate. The result does not depend on where blocks end."""
    runs = groupby(blocks, lambda block: (block.sample_rate, block.samples.shape[1]))
    for (source_rate, n_channels), run in runs:
        if source_rate == sample_rate:
            yield from (block.samples for block in run)
            continue
        resampler = soxr.ResampleStream(source_rate, sample_rate, n_channels, dtype="float32")
        yield from (resampler.resample_chunk(block.samples) for block in run)
        yield resampler.resample_chunk(np.empty((0, n_channels), np.float32), last=True)


def cut_windows(pieces: Iterable[Floats], length: int) -> Iterator[Floats]:
    """Regroup pieces into windows of `length` samples, and a shorter last one.

    If the layout changes, a window has as many channels as the widest piece so far.
    """
    held: list[Floats] = []
    n_held = n_channels = 0
    for piece in pieces:
        while len(piece):
            n_channels = max(n_channels, piece.shape[1])
            taken, piece = piece[: length - n_held], piece[length - n_held :]
            held.append(taken)
            n_held += len(taken)
            if n_held == length:
                yield _join(held, n_channels)
                held, n_held = [], 0
    if held:
        yield _join(held, n_channels)


def _join(pieces: list[Floats], n_channels: int) -> Floats:
    return np.concatenate([_widen(piece, n_channels) for piece in pieces])


def _widen(samples: Floats, n_channels: int) -> Floats:
    """Mono is copied to every channel. Other layouts leave the added channels silent."""
    if samples.shape[1] == n_channels:
        return samples
    if samples.shape[1] == 1:
        return np.broadcast_to(samples, (len(samples), n_channels))
    return np.pad(samples, ((0, 0), (0, n_channels - samples.shape[1])))
