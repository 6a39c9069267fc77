"""The spectrogram of 16 kHz audio, which the VAD and the compact encoder share.

Each row depends only on its own 32 ms, so a stream can make the rows one piece at a time.
"""

import numpy as np

from voxage.audio.frames import FRAMES_PER_S, count_frames, strided_frames
from voxage.core.arrays import Floats
from voxage.features.spectrum import power_spectrum, pre_emphasise

SAMPLE_RATE, N_FFT, PRE_EMPHASIS = 16000, 512, 0.97

_HOP = SAMPLE_RATE // FRAMES_PER_S
_BEFORE = (N_FFT - _HOP) // 2 + 1  # one more, for the pre-emphasis
# The periodic form keeps a DC offset out of all but the first two bins, which no band uses.
_WINDOW = np.hamming(N_FFT + 1)[:-1].astype(np.float32)


def spectrogram(samples: Floats) -> Floats:
    """Power, of shape (n_frames, N_FFT // 2 + 1). The ends are repeated, so DC makes no click."""
    padded = np.empty(_BEFORE + len(samples) + N_FFT, np.float32)
    padded[:_BEFORE], padded[_BEFORE + len(samples) :] = samples[0], samples[-1]
    padded[_BEFORE : _BEFORE + len(samples)] = samples
    emphasised = pre_emphasise(padded, PRE_EMPHASIS)[1:]
    frames = strided_frames(emphasised, count_frames(len(samples), SAMPLE_RATE), N_FFT, _HOP)
    return power_spectrum(frames, N_FFT, _WINDOW)
