"""Find the frames that hold speech, with a small convolutional network.

`voxage.training.speech_detector` makes the weights, and docs/speech-detection.md has the figures.
"""

from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np

from voxage.arrays import Bools, Floats, Ints
from voxage.features.frames import count_frames, frame_signal, recent_peak
from voxage.features.onnx_session import open_network
from voxage.features.spectrum import mel_filters, power_spectrum

SAMPLE_RATE = 8000
N_BANDS = 64
FRAMES_PER_STEP = 4  # The network takes, and scores, this many frames at a time.

# A window is judged by its best mean log-odds over this many frames in a row.
SURE_FRAMES = 16
SURE_LOG_ODDS = 8.0
LIKELY_LOG_ODDS = 4.0
_LIKELY_SHARE = 0.9  # Of the foreground's energy, which merely likely speech must account for.
# In a window with speech, a run of positive log-odds is speech if it is this long and high.
_MIN_RUN_FRAMES = 5
_RUN_LOG_ODDS = 1.5

_N_FFT = 256
_LEVEL_FRAMES = 128  # A frame's level is measured against the loudest of the last so many.
_SHAPE_FLOOR = 1e-6
_LEVEL_FLOOR = 1e-7
_LOG_OFFSET, _LOG_SCALE = 7, 4


def find_speech(samples: Floats, allowed: Bools | None = None) -> Bools:
    """Say which 10 ms frames of a window hold speech.

    Parameters
    ----------
    samples : ndarray of shape (n_samples,)
        At most 20 s of finite mono sound at `SAMPLE_RATE`. Gain and DC offset do not matter.
    allowed : ndarray of shape (n_frames,), optional
        False for frames that may neither be speech nor count as evidence of it, such as echo.

    Returns
    -------
    ndarray of shape (n_frames,)
        True for speech, with pauses left out. All False unless `holds_speech` agrees.
    """
    log_odds = speech_log_odds(samples)
    if allowed is None:
        allowed = np.ones(len(log_odds), bool)
    log_odds = np.where(allowed, log_odds, -np.inf)
    return speech_runs(log_odds) & holds_speech(samples, log_odds, allowed)


def speech_log_odds(samples: Floats) -> Floats:
    """The network's score for each frame, from the 3.7 s before it and the 0.35 s after it."""
    n_frames = count_frames(len(samples), SAMPLE_RATE)
    if n_frames == 0:
        return np.zeros(0, np.float32)
    features = detector_features(samples)
    padded = np.zeros((1, n_frames + -n_frames % FRAMES_PER_STEP, N_BANDS + 1), np.float32)
    padded[0, :n_frames], padded[0, n_frames:] = features, features[-1]
    return discount_silence(_network()(padded)[0, :n_frames], features)


def detector_features(samples: Floats) -> Floats:
    """The network's input, of shape (n_frames, N_BANDS + 1), with values from about -2 to 2.

    The first columns are the log of each mel band's share of the frame's power, so a loud click
    cannot hide its neighbours. The last is the log of that power over its recent peak.
    """
    # Differencing is a pre-emphasis that removes an offset exactly: silence stays all zeros.
    slopes = np.diff(samples, prepend=samples[:1]).astype(np.float32, copy=False)
    slopes /= max(np.abs(slopes).max(initial=0), 1e-30)  # Keeps the squares within float32.
    spectrum = power_spectrum(frame_signal(slopes, SAMPLE_RATE, _N_FFT / SAMPLE_RATE), _N_FFT)
    features = spectrum @ _bands_and_their_sum()
    power = features[:, -1].copy()
    peak = recent_peak(power, _LEVEL_FRAMES) + np.float32(1e-25)
    features /= (power + _LEVEL_FLOOR * peak)[:, None]
    features += _SHAPE_FLOOR
    features[:, -1] = power / peak + _LEVEL_FLOOR
    np.log(features, out=features)
    features += _LOG_OFFSET
    features /= _LOG_SCALE
    return features


def discount_silence(log_odds: Floats, features: Floats) -> Floats:
    """Score frames at the level floor at most 0: between clicks, the network can imagine speech."""
    silent = features[:, -1] * _LOG_SCALE - _LOG_OFFSET < np.log(1.1 * _LEVEL_FLOOR)
    return np.where(silent, np.minimum(log_odds, 0), log_odds)


def holds_speech(samples: Floats, log_odds: Floats, allowed: Bools) -> bool:
    """Whether a window has a stretch that is surely speech, or a likely one and little else.

    A lone word often scores no higher than the best moment of a long cry or a tune. But the word is
    all that stands out from the background, and that moment is not.
    """
    best = confidence(log_odds)
    if best < LIKELY_LOG_ODDS or best >= SURE_LOG_ODDS:
        return best >= SURE_LOG_ODDS
    power = frame_signal(samples, SAMPLE_RATE, 0.025).var(axis=1, dtype=np.float64)[allowed]
    foreground = np.maximum(power - 2 * np.quantile(power, 0.2), 0)
    return bool(foreground[log_odds[allowed] > 0].sum() > _LIKELY_SHARE * foreground.sum())


def speech_runs(log_odds: Floats) -> Bools:
    """The runs of positive scores that are neither brief nor faint."""
    speech = np.zeros(len(log_odds), bool)
    for start, end in find_runs(log_odds > 0):
        if end - start >= _MIN_RUN_FRAMES and log_odds[start:end].max() >= _RUN_LOG_ODDS:
            speech[start:end] = True
    return speech


def confidence(log_odds: Floats) -> float:
    """The highest mean of `SURE_FRAMES` scores in a row; minus infinity if there are fewer."""
    if len(log_odds) < SURE_FRAMES:
        return -np.inf
    return float(np.convolve(log_odds, np.ones(SURE_FRAMES), "valid").max()) / SURE_FRAMES


def find_runs(mask: Bools) -> Ints:
    """The start and the exclusive end of each run of True, of shape (n_runs, 2)."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


@cache
def _bands_and_their_sum() -> Floats:
    bands = mel_filters(SAMPLE_RATE, _N_FFT, N_BANDS, 70, 3800)
    return np.column_stack([bands, bands.sum(axis=1)])


@cache
def _network() -> Callable[[Floats], Floats]:
    return open_network(Path(__file__).with_name("speech.onnx").read_bytes())
