"""Random rooms, microphones, noises and telephone lines, on 16 kHz sound."""

from collections.abc import Sequence

import numpy as np
import soxr
from numpy.random import Generator
from scipy import fft

from voxage.arrays import Floats
from voxage.audio import TELEPHONE_RATE, through_telephone
from voxage.features.encoders import SAMPLE_RATE

_ROOM_SAMPLES = 8000
_EQUALISER_HZ = np.geomspace(60, 8000, 10)
_CODECS = ["g711"] * 5 + ["alaw", "g726", "g723", "opus", "opus"]


def degrade(rng: Generator, sound: Floats, noises: Sequence[Floats]) -> Floats:
    """The same sound, as long and in time with it, through a random channel."""
    sound = _filter(rng, sound)
    sound /= sound.std() + 1e-9
    if rng.random() < 0.6:
        sound += _noise(rng, len(sound), noises) * 10 ** (-rng.uniform(8, 45) / 20)
    if rng.random() < 0.05:
        limit = np.abs(sound).max() * rng.uniform(0.25, 0.8)
        sound = sound.clip(-limit, limit)
    line = rng.random()
    if line < 0.25:
        return _widen(through_telephone(sound, SAMPLE_RATE, str(rng.choice(_CODECS))), len(sound))
    if line < 0.33:
        return _widen(soxr.resample(sound, SAMPLE_RATE, TELEPHONE_RATE), len(sound))
    return sound


def _filter(rng: Generator, sound: Floats) -> Floats:
    n_fft = fft.next_fast_len(len(sound) + _ROOM_SAMPLES, real=True)
    hz = np.linspace(1, SAMPLE_RATE / 2, n_fft // 2 + 1, dtype=np.float32)
    points_db = rng.normal(0, rng.uniform(0, 5), 10) + rng.normal(0, 0.9) * np.arange(10)
    gains = np.interp(hz, _EQUALISER_HZ, 10 ** (points_db / 20)).astype(np.float32)
    if rng.random() < 0.25:
        gains /= np.sqrt(1 + (rng.uniform(50, 300) / hz) ** 4)
    if rng.random() < 0.2:
        gains *= ((rng.uniform(4500, 7800) - hz) / 300).clip(0, 1)
    spectrum = fft.rfft(sound, n_fft) * gains
    if rng.random() < 0.3:
        decay = 1e-3 ** (np.arange(_ROOM_SAMPLES) / SAMPLE_RATE / rng.uniform(0.1, 0.7))
        tail = (rng.standard_normal(_ROOM_SAMPLES) * decay).astype(np.float32)
        spectrum *= 1 + fft.rfft(tail, n_fft) * (rng.uniform(0.1, 1) / np.linalg.norm(tail))
    filtered: Floats = fft.irfft(spectrum, n_fft)[: len(sound)]
    return filtered


def _noise(rng: Generator, n_samples: int, noises: Sequence[Floats]) -> Floats:
    """A recorded sound, or steady noise from white to brown, at unit variance."""
    if rng.random() < 0.35:
        recorded = noises[int(rng.integers(len(noises)))]
        noise = np.resize(np.roll(recorded, rng.integers(len(recorded))), n_samples)
    else:
        n_fft = fft.next_fast_len(n_samples, real=True)
        slope = np.linspace(40, 8040, n_fft // 2 + 1, dtype=np.float32) ** -rng.uniform(0, 1)
        noise = fft.irfft(fft.rfft(rng.standard_normal(n_fft, np.float32)) * slope)[:n_samples]
    scaled: Floats = noise / (noise.std() + 1e-9)
    return scaled


def _widen(narrowband: Floats, n_samples: int) -> Floats:
    widened: Floats = soxr.resample(np.pad(narrowband, (0, 2)), TELEPHONE_RATE, SAMPLE_RATE)
    return widened[:n_samples]
