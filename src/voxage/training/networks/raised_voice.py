"""A raised pitch with the same formants, so that the student does not take shouting for youth."""

import numpy as np
import soxr
from scipy.ndimage import gaussian_filter1d

from voxage.arrays import Floats
from voxage.features.encoders.log_mel import SAMPLE_RATE, spectrogram

_ENVELOPE_BINS = 4.5  # 140 Hz: wide enough to pass over a raised voice's harmonics


def raised_spectrogram(sound: Floats, factor: float) -> Floats:
    """The harmonics of the sound played `factor` times faster, under its own spectral envelope."""
    original = spectrogram(sound)
    faster = spectrogram(soxr.resample(sound, SAMPLE_RATE * factor, SAMPLE_RATE))
    moments = (np.arange(len(original)) + 0.5) / factor
    faster = faster[moments.astype(int).clip(max=len(faster) - 1)]
    raised: Floats = faster * _envelope(original) / _envelope(faster)
    return raised


def _envelope(power: Floats) -> Floats:
    """Smoothed as power, not as its log, so that it follows the harmonics and not the gaps."""
    smoothed: Floats = gaussian_filter1d(power, _ENVELOPE_BINS, axis=1)
    return smoothed + np.float32(1e-25)
