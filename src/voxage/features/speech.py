"""Find the frames that hold speech."""

import numpy as np

from voxage.arrays import Bools, Floats
from voxage.features.frames import count_frames, frame_signal

SAMPLE_RATE = 8000


def find_speech(samples: Floats, allowed: Bools | None = None) -> Bools:
    """Say, for each 10 ms frame of a window of mono 8 kHz sound, whether it is speech."""
    if count_frames(len(samples), SAMPLE_RATE) < 15:
        return np.zeros(count_frames(len(samples), SAMPLE_RATE), bool)
    power = frame_signal(samples - samples.mean(), SAMPLE_RATE, 0.03).var(axis=1, dtype=float)
    floor, peak = np.quantile(power, [0.05, 0.99])
    speech: Bools = power > max(4 * floor, peak * 10**-3.5)
    if allowed is not None:
        speech &= allowed
    return speech if speech.sum() >= 15 else np.zeros_like(speech)
