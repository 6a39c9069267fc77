"""Pitch by sub-harmonic summation (Hermes 1988), as Li uses it in section 3.7.

The summation proposes a few pitches a frame, the waveform's correlation with itself one period
later tells how salient each is, and a Viterbi search picks a smooth path through them.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numba import njit

from voxage.arrays import Floats, Ints
from voxage.features.frames import FRAMES_PER_S, frame_signal
from voxage.features.spectrum import power_spectrum
from voxage.features.waveform import correlation, parabola_peak, standardise

LOWEST_F0_HZ = 50.0
HIGHEST_F0_HZ = 650.0  # Li's 350 Hz would halve the pitch of many children
VOICING_THRESHOLD = 0.5  # Li's saliency threshold (Table 2)

_FRAME_S = 0.05
_TOP_HZ = 2000.0
_N_HARMONICS = 15
_HARMONIC_DECAY = 0.84
_STEPS_PER_OCTAVE = 48
_N_CANDIDATES = 4
_CORRELATION_S = 0.02
_QUIET_DB = -30.0
_QUIET_COST_PER_DB = 0.05
_SUM_WEIGHT = 0.4
_OCTAVE_JUMP_COST = 0.6
_VOICING_CHANGE_COST = 0.2
_COMPRESS = 0.5
_VALLEY = 0.5
_LOWPASS_HZ = 1500.0
_MIN_SHARE = 0.3


@dataclass(frozen=True)
class Pitch:
    """A pitch track, with one entry for every 10 ms frame."""

    f0_hz: Floats  # 0 where unvoiced
    voicing: Floats  # salience, from 0 to 1


def track_pitch(samples: Floats, sample_rate: int) -> Pitch:
    samples = standardise(samples)
    frames = frame_signal(samples, sample_rate, _FRAME_S)
    if len(frames) == 0:
        return Pitch(np.zeros(0, np.float32), np.zeros(0, np.float32))
    n_fft = 1 << (frames.shape[1] - 1).bit_length()
    comb = _harmonic_comb(sample_rate, n_fft)
    power = power_spectrum(frames, n_fft)[:, : len(comb)]
    steps, shares = np.zeros((2, len(frames), _N_CANDIDATES))
    _find_candidates(power ** np.float32(_COMPRESS) @ comb, steps, shares)
    periods = sample_rate / _grid_hz(steps)
    salience = np.zeros_like(periods)
    _match_periods(_low_pass(samples, sample_rate), sample_rate, shares, periods, salience)
    f0_hz = np.clip(sample_rate / periods, LOWEST_F0_HZ, HIGHEST_F0_HZ)
    scores = np.where(shares > 0, salience - _SUM_WEIGHT * (1 - shares), -np.inf)
    path = _best_path(np.column_stack([scores, _unvoiced_score(power)]), np.log2(f0_hz))
    chosen = np.arange(len(path)), np.minimum(path, _N_CANDIDATES - 1)
    is_voiced = path < _N_CANDIDATES
    voicing = np.where(is_voiced, salience[chosen], salience[:, 0]).clip(0, 1)
    return Pitch((f0_hz[chosen] * is_voiced).astype(np.float32), voicing.astype(np.float32))


def _grid_hz(steps: Floats) -> Floats:
    return LOWEST_F0_HZ * np.exp2((steps - 1) / _STEPS_PER_OCTAVE)


@cache
def _harmonic_comb(sample_rate: int, n_fft: int) -> Floats:
    n_steps = round(np.log2(HIGHEST_F0_HZ / LOWEST_F0_HZ) * _STEPS_PER_OCTAVE) + 3
    bins_hz = np.arange(round(_TOP_HZ * n_fft / sample_rate)) * sample_rate / n_fft
    f0 = _grid_hz(np.arange(n_steps, dtype=float))
    rank = bins_hz[:, None] / f0
    comb = np.cos(2 * np.pi * rank)
    comb = np.where(comb > 0, comb, _VALLEY * comb)
    comb *= _HARMONIC_DECAY ** (rank - 1) * (rank > 0.25) * (rank < _N_HARMONICS + 0.75)
    return (comb / f0**_NORM).astype(np.float32)


_NORM = 0.0


def _low_pass(samples: Floats, sample_rate: int) -> Floats:
    reach = round(sample_rate / _LOWPASS_HZ)
    taps = np.hanning(2 * (reach // 2) + 3)[1:-1].astype(np.float32)
    return np.convolve(samples, taps, "same")


def _unvoiced_score(power: Floats) -> Floats:
    energy = power.sum(axis=1, dtype=np.float64) + 1e-30
    level_db = 10 * np.log10(energy / energy.max())
    return VOICING_THRESHOLD + _QUIET_COST_PER_DB * np.maximum(_QUIET_DB - level_db, 0)


@njit(cache=True, nogil=True, error_model="numpy")
def _find_candidates(sums: Floats, steps: Floats, shares: Floats) -> None:
    for t in range(len(sums)):
        row = sums[t]
        top = np.float32(0)
        for step in range(1, len(row) - 1):
            top = max(top, row[step])
        for step in range(1, len(row) - 1):
            if row[step] > _MIN_SHARE * top and row[step - 1] < row[step] >= row[step + 1]:
                share = row[step] / top
                k = _N_CANDIDATES - 1
                if share <= shares[t, k]:
                    continue
                while k > 0 and shares[t, k - 1] < share:
                    shares[t, k], steps[t, k] = shares[t, k - 1], steps[t, k - 1]
                    k -= 1
                offset, _ = parabola_peak(
                    np.float64(row[step - 1]), np.float64(row[step]), np.float64(row[step + 1])
                )
                shares[t, k], steps[t, k] = share, step + offset


@njit(cache=True, nogil=True, error_model="numpy")
def _match_periods(
    samples: Floats, sample_rate: int, shares: Floats, periods: Floats, salience: Floats
) -> None:
    hop, length = sample_rate // FRAMES_PER_S, int(_CORRELATION_S * sample_rate)
    for t in range(len(periods)):
        for k in range(_N_CANDIDATES):
            if shares[t, k] == 0:
                break
            lag = int(periods[t, k] + 0.5)
            start = t * hop + (hop - length - lag) // 2
            left = correlation(samples, start, start + lag - 1, length)
            middle = correlation(samples, start, start + lag, length)
            right = correlation(samples, start, start + lag + 1, length)
            for _ in range(1 + lag // 20):
                if right > middle:
                    lag += 1
                    left, middle, right = (
                        middle,
                        right,
                        correlation(samples, start, start + lag + 1, length),
                    )
                elif left > middle:
                    lag -= 1
                    left, middle, right = (
                        correlation(samples, start, start + lag - 1, length),
                        left,
                        middle,
                    )
            if left <= middle >= right:
                offset, salience[t, k] = parabola_peak(left, middle, right)
                periods[t, k] = lag + offset


def _best_path(scores: Floats, octaves: Floats) -> Ints:
    came_from = np.zeros(scores.shape, np.int64)
    path = np.zeros(len(scores), np.int64)
    _viterbi(scores, octaves, came_from, path)
    return path


@njit(cache=True, nogil=True)
def _viterbi(totals: Floats, octaves: Floats, came_from: Ints, path: Ints) -> None:
    unvoiced = _N_CANDIDATES
    for t in range(1, len(totals)):
        for now in range(unvoiced + 1):
            best = -np.inf
            for before in range(unvoiced + 1):
                if now == unvoiced or before == unvoiced:
                    cost = _VOICING_CHANGE_COST * (now != before)
                else:
                    cost = _OCTAVE_JUMP_COST * abs(octaves[t, now] - octaves[t - 1, before])
                if totals[t - 1, before] - cost > best:
                    best, came_from[t, now] = totals[t - 1, before] - cost, before
            totals[t, now] += best
    for state in range(unvoiced + 1):
        if totals[-1, state] > totals[-1, path[-1]]:
            path[-1] = state
    for t in range(len(path) - 1, 0, -1):
        path[t - 1] = came_from[t, path[t]]
