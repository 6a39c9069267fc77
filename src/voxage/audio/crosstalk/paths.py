"""Find the crosstalk paths by which one channel's audio reaches another.

Two talkers' phases are unrelated, however alike their voices. A copy keeps a fixed phase to its
source in each frequency bin, whatever its gain, polarity or filtering, so copies show as peaks
in the correlation of phases over time (the idea of GCC-PHAT: Knapp and Carter 1976).
"""

from collections import defaultdict
from collections.abc import Sequence
from enum import Enum, auto
from itertools import combinations

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from voxage.audio.blocks import ChannelId
from voxage.audio.crosstalk.spectrogram import TINY, Spectrogram, block_sums, delayed, smoothed
from voxage.core.arrays import Floats

MAX_LAG = 80  # in frames of 10 ms, as are all lags here
MIN_FRAMES = 40

_DIRECT_LAG = 1  # microphones in one room
_PEAK_OVER_CHANCE = 3.0
_ECHO_PROMINENCE = 2.0
_BEYOND_PEAK = slice(3, 7)
_MAX_ECHOES = 3
_MIN_OVERLAP = 10
_BLOCK_FRAMES = 20
_GAIN_SPREAD = 4.0  # blocks this far above the lowest gain hold the target's own audio too
_DUPLICATE_DB = 6.0
_ONE_SOURCE_DB = -12.0
_ECHO_DB = -9.0

_COPY_DB = -11.0  # each of three stems is at -9.5 dB in their mean; a room's bleed is fainter


class CrosstalkKind(Enum):
    DUPLICATE = auto()  # the same signal, about as loud in both channels
    BLEED = auto()  # a fainter copy, with no delay
    MUTUAL_BLEED = auto()  # bleed that goes both ways, between two talkers
    ECHO = auto()  # a fainter copy, delayed


class CrosstalkPath(Struct, frozen=True):
    """A copy of the `source` channel that reaches the `target` channel `lag` frames later.

    `gains` is the ratio of powers in each bin, and `gain_db` that of the whole band. In mutual
    bleed, `balance` is the ratio of target to source that lies midway between the two talkers.
    """

    source: int
    target: int
    lag: int
    gains: Floats
    gain_db: float
    kind: CrosstalkKind = CrosstalkKind.BLEED
    balance: float = 1.0

    @property
    def route(self) -> tuple[int, int, bool]:
        return self.source, self.target, self.kind is CrosstalkKind.ECHO


def find_paths(channels: dict[int, Spectrogram], a: int, b: int) -> list[CrosstalkPath]:
    """The paths between channels `a` and `b`, in either direction."""
    locking = _phase_locking(channels[a], channels[b])
    paths = []
    for lag in _peaks(locking, -_DIRECT_LAG, _DIRECT_LAG)[:1]:
        paths += _direct_paths(channels, a, b, lag)
    for source, target, onward in ((a, b, locking), (b, a, locking[::-1])):
        peaks = _peaks(onward, _DIRECT_LAG + 1, MAX_LAG - _BEYOND_PEAK.stop)
        for lag in [lag for lag in peaks if _is_prominent(onward, lag)][:_MAX_ECHOES]:
            path = measure_path(channels, source, target, lag)
            if path is not None and path.gain_db < _ECHO_DB:
                paths.append(replace(path, kind=CrosstalkKind.ECHO))
            elif onward.argmax() == MAX_LAG + lag:  # a late copy, too loud to be an echo
                return _direct_paths(channels, source, target, lag)
    return paths


def _phase_locking(a: Spectrogram, b: Spectrogram) -> Floats:
    """How firmly `b` follows `a` at each lag from -MAX_LAG to MAX_LAG, where chance gives 1."""
    # By chance, strength grows with the number of frames that are not digital silence in either.
    overlap = np.correlate(np.pad(b.level > 0, MAX_LAG).astype(float), a.level > 0)
    lags = np.flatnonzero(overlap >= _MIN_OVERLAP) - MAX_LAG
    locking = np.zeros(2 * MAX_LAG + 1)
    if len(lags):
        correlation = np.fft.ifft(b.phase_transform * a.phase_transform.conj(), norm="ortho")
        strength = np.abs(correlation[:, lags]) ** 2 / overlap[lags + MAX_LAG]
        # Hum locks at every lag, and so cancels out here.
        strength /= np.median(strength, axis=1, keepdims=True) + TINY
        locking[lags + MAX_LAG] = np.sqrt(strength).mean(axis=0) ** 2
    return locking


def _peaks(locking: Floats, first: int, last: int) -> list[int]:
    """The lags in a range that are local maxima beyond chance, highest first."""
    index = np.arange(MAX_LAG + first, MAX_LAG + last + 1)
    rivals = np.maximum(locking[index - 1], locking[index + 1]).clip(_PEAK_OVER_CHANCE)
    peaks = index[locking[index] >= rivals]
    return [int(peak) - MAX_LAG for peak in peaks[np.argsort(-locking[peaks])]]


def _is_prominent(locking: Floats, lag: int) -> bool:
    """Whether a peak is more than a ripple in the reverberation of an earlier one."""
    index = MAX_LAG + lag
    return bool(locking[index] > _ECHO_PROMINENCE * locking[index:][_BEYOND_PEAK].min())


def _direct_paths(
    channels: dict[int, Spectrogram], a: int, b: int, lag: int
) -> list[CrosstalkPath]:
    there, back = measure_path(channels, a, b, lag), measure_path(channels, b, a, -lag)
    if there is None or back is None:
        return [path for path in (there, back) if path and path.gain_db < 0]
    # With one source, what is lost in one direction is gained in the other.
    if there.gain_db + back.gain_db < _ONE_SOURCE_DB:
        balance = 10 ** ((there.gain_db - back.gain_db) / 20)
        return [
            replace(there, kind=CrosstalkKind.MUTUAL_BLEED, balance=balance),
            replace(back, kind=CrosstalkKind.MUTUAL_BLEED, balance=1 / balance),
        ]
    if abs(there.gain_db - back.gain_db) < 2 * _DUPLICATE_DB:
        return [replace(path, kind=CrosstalkKind.DUPLICATE) for path in (there, back)]
    return [there if there.gain_db < back.gain_db else back]


def measure_path(
    channels: dict[int, Spectrogram], source: int, target: int, lag: int
) -> CrosstalkPath | None:
    """Measure the gain where the target holds the source's audio and little else."""
    origin, copy = channels[source], channels[target]
    sent = block_sums(delayed(origin.power, lag), _BLOCK_FRAMES)
    received = block_sums(copy.power, _BLOCK_FRAMES)
    is_sending = block_sums(delayed(origin.is_active, lag), _BLOCK_FRAMES) > _BLOCK_FRAMES / 2
    if not is_sending.any():
        return None
    agreement = block_sums(copy.phase * delayed(origin.phase, lag).conj(), _BLOCK_FRAMES)
    weights = np.sqrt(sent) + TINY
    coherence = np.average(np.abs(agreement) ** 2, axis=1, weights=weights) * is_sending
    sent_level = sent.sum(axis=1) + TINY
    ratios = received.sum(axis=1) / sent_level
    is_copy = coherence >= coherence.max() / 2
    is_clean = is_copy & (ratios <= _GAIN_SPREAD * np.quantile(ratios[is_copy], 0.1))
    share = is_clean / np.sqrt(sent_level)
    sent, received = share @ sent + TINY, share @ received + TINY
    gains = (smoothed(received, 2) / smoothed(sent, 2)).astype(np.float32)
    return CrosstalkPath(
        source, target, lag, gains, float(10 * np.log10(received.sum() / sent.sum()))
    )


class MixFinder:
    """Finds a track that is a mix of other tracks, its stems, as screen and field recorders write.

    A mix is a loud copy of two channels that are not copies of each other. Taken for a duplicate
    of both, it would make their speakers one voice. `mixes` are the columns found so far.
    """

    def __init__(self) -> None:
        self.mixes: set[int] = set()
        self._copies: defaultdict[int, set[int]] = defaultdict(set)

    def redirect(
        self,
        channels: dict[int, Spectrogram],
        paths: list[CrosstalkPath],
        channel_ids: Sequence[ChannelId],
    ) -> list[CrosstalkPath]:
        """A window's paths, with audio going from a stem to its mix and never back."""
        if len({each.track for each in channel_ids}) < 2:
            return paths
        for path in paths:
            if path.kind is not CrosstalkKind.ECHO and path.gain_db > _COPY_DB:
                self._copies[path.source].add(path.target)
                self._copies[path.target].add(path.source)
        self.mixes = {column for column in self._copies if self._is_mix(column, channel_ids)}
        kept, lags = [], {}
        for path in paths:
            if (path.source in self.mixes) == (path.target in self.mixes):
                kept.append(path)
            elif path.kind is not CrosstalkKind.ECHO:
                way = -1 if path.source in self.mixes else 1
                lags[(path.source, path.target)[::way]] = way * path.lag
        measured = (measure_path(channels, stem, mix, lag) for (stem, mix), lag in lags.items())
        return kept + [path for path in measured if path]

    def _is_mix(self, column: int, channel_ids: Sequence[ChannelId]) -> bool:
        stems = [
            x for x in self._copies[column] if channel_ids[x].track != channel_ids[column].track
        ]
        return any(first not in self._copies[second] for first, second in combinations(stems, 2))
