"""The same voice in another manner: higher, slower, pressed, or one syllable at a time.

In the corpora, slow and high speech comes mostly from children, so a head would learn the manner
in place of the voice.
"""

import numpy as np
from numpy.random import Generator

from voxage.arrays import Floats, Ints
from voxage.features.encoders import SAMPLE_RATE
from voxage.features.frames import FRAMES_PER_S, pre_emphasise
from voxage.features.pitch import track_pitch
from voxage.features.speech import find_runs

_HOP = SAMPLE_RATE // FRAMES_PER_S
_UNVOICED_PERIOD = _HOP // 2
_HIGHEST_HZ = 360  # of a raised voice's median
_MOST_RAISED = 1.9
_SYLLABLE_SHARE = 0.3
_SHORTEST_SYLLABLE, _SYLLABLE_MARGIN = 7, 3  # frames


def restyle(rng: Generator, sound: Floats, speed: float = 1.0) -> Floats:
    """16 kHz sound in a random manner, with its formants kept.

    Sound that will be played at `speed` afterwards is slowed to make up for it, and lowered by the
    root of `speed`, so that half of the rise in pitch remains.
    """
    f0_hz = track_pitch(sound, SAMPLE_RATE).f0_hz
    if not f0_hz.any():
        return sound
    most = float(np.clip(_HIGHEST_HZ / np.median(f0_hz[f0_hz > 0]), 1, _MOST_RAISED))
    factor: float = max(most ** rng.uniform(-0.3, 1), 0.9)
    stretch = speed * rng.uniform(0.85, 1.5)
    runs = [(a, b) for a, b in find_runs(f0_hz > 0) if b - a >= _SHORTEST_SYLLABLE]
    if len(runs) < 3 or rng.random() > _SYLLABLE_SHARE:
        spoken = change_prosody(sound, f0_hz, factor / speed**0.5, stretch)
    else:
        pieces = []
        for first, last in runs:
            first, last = max(first - _SYLLABLE_MARGIN, 0), last + _SYLLABLE_MARGIN
            syllable, pitch = sound[first * _HOP : last * _HOP], f0_hz[first:last]
            syllable = change_prosody(syllable, pitch, factor / speed**0.5, 1.3 * stretch)
            edges = np.minimum(np.arange(len(syllable)), np.arange(len(syllable))[::-1])
            pause = np.zeros(rng.integers(5, 25) * _HOP)
            pieces += [syllable * np.minimum(edges / (2 * _HOP), 1), pause]
        spoken = np.concatenate(pieces)
    # A voice that is raised is also pressed, which flattens its spectrum.
    spoken = pre_emphasise(spoken, min(rng.uniform(0, 2) * max(factor - 1, 0), 0.9))
    floor = rng.standard_normal(len(spoken)) * spoken.std() * 10 ** (-rng.uniform(40, 65) / 20)
    restyled: Floats = (spoken + floor).astype(np.float32)
    return restyled


def change_prosody(sound: Floats, f0_hz: Floats, pitch: float, stretch: float) -> Floats:
    """Multiply the pitch and the duration, by pitch-synchronous overlap and add."""
    periods = np.where(f0_hz > 0, SAMPLE_RATE / np.maximum(f0_hz, 1), 0).astype(np.intp)
    marks, reach = _mark_periods(sound, periods), SAMPLE_RATE // 20
    padded = np.pad(sound, reach)
    changed = np.zeros(round(len(sound) * stretch) + 2 * reach, np.float32)
    position, direction = 0.0, 1
    while position < len(sound) * stretch:
        mark = int(marks[min(int(np.searchsorted(marks, position / stretch)), len(marks) - 1)])
        period = int(periods[min(mark // _HOP, len(periods) - 1)])
        step = period / pitch if period else _UNVOICED_PERIOD
        half = min(period or _UNVOICED_PERIOD, round(1.3 * step))
        # Noise that repeats would sound pitched, so every other grain of it is reversed.
        direction = 1 if period else -direction
        grain = padded[reach + mark - half :][: 2 * half + 1][::direction]
        changed[reach + int(position) - half :][: len(grain)] += grain * np.hanning(len(grain))
        position += step
    return changed[reach:-reach]


def _mark_periods(sound: Floats, periods: Ints) -> Ints:
    """The peak of each period, and even steps where there is no voice."""
    upright = sound * np.sign(np.sum(sound.astype(np.float64) ** 3))
    marks = [0]
    while marks[-1] < len(sound) - 1:
        period = periods[min(marks[-1] // _HOP, len(periods) - 1)]
        first = marks[-1] + (round(0.85 * period) or _UNVOICED_PERIOD)
        ahead = upright[first : first + round(0.3 * period) + 1]
        marks.append(first + int(ahead.argmax()) if len(ahead) else len(sound) - 1)
    return np.array(marks)
