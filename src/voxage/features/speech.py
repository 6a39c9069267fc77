"""Voice activity detection (VAD): a small convolutional network finds the frames of speech.

`voxage.training.speech_detector` makes the weights, and docs/speech-detection.md has the figures.
"""

from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from voxage.audio.frames import count_frames, fill_up, frame_signal
from voxage.core.arrays import Bools, Floats, Ints
from voxage.core.settings import Positive, Settings, Share
from voxage.features import spectrogram
from voxage.features.onnx_session import OnnxNetwork
from voxage.features.spectrum import mel_filters, power_spectrum, recent_peak

SAMPLE_RATE = 8000
N_BANDS = 64
FRAMES_PER_STEP = 4  # The network takes, and scores, this many frames at a time.

_N_FFT = 256
_LEVEL_FRAMES = 128  # A frame's level is measured against the loudest of the last so many.
_SHAPE_FLOOR = 1e-6
_LEVEL_FLOOR = 1e-7
_LOG_OFFSET, _LOG_SCALE = 7, 4

_Frames = Annotated[int, Meta(ge=1, le=1000)]


class VadSettings(Settings, frozen=True, omit_defaults=True):
    """The thresholds that turn one network's log-odds into speech."""

    sure_frames: _Frames  # A window is judged by its best mean log-odds over this many in a row.
    sure_log_odds: Positive
    likely_log_odds: Positive
    likely_share: Share  # Of the foreground's energy, which merely likely speech must account for.
    # In a window with speech, a run of positive log-odds is speech if it is this long and high.
    min_run_frames: _Frames
    run_log_odds: Positive
    # Whether at 16 kHz it reads the encoder's spectrogram, so that the audio is not resampled.
    shares_spectrogram: bool = False


INSTALLED_SETTINGS = VadSettings(
    sure_frames=16,
    sure_log_odds=10.0,
    likely_log_odds=5.0,
    likely_share=0.6,
    min_run_frames=5,
    run_log_odds=1.5,
    shares_spectrogram=True,
)


@dataclass(frozen=True)
class Vad:
    """An ONNX graph from `vad_features` to log-odds, and the thresholds chosen for it.

    It can be compared, hashed, pickled and shared by threads. The graph is opened on first use.
    """

    graph: bytes = field(repr=False)
    settings: VadSettings

    def find_speech(self, samples: Floats, allowed: Bools | None = None) -> Bools:
        """As the function `find_speech`, with this VAD."""
        return self.marks(samples, SAMPLE_RATE, self.log_odds(samples), allowed)

    def log_odds(self, samples: Floats) -> Floats:
        """As the function `speech_log_odds`, with this VAD."""
        if count_frames(len(samples), SAMPLE_RATE) == 0:
            return np.zeros(0, np.float32)
        return self.score(vad_features(samples))

    def score(self, features: Floats) -> Floats:
        """The log-odds of each row of `vad_features`."""
        log_odds = _network(self.graph)(fill_last_step(features)[None])[0, : len(features)]
        return discount_silence(log_odds, features)

    def marks(
        self, samples: Floats, sample_rate: int, log_odds: Floats, allowed: Bools | None = None
    ) -> Bools:
        """Which frames are speech, given their log-odds."""
        if allowed is None:
            allowed = np.ones(len(log_odds), bool)
        log_odds = np.where(allowed, log_odds, -np.inf)
        runs = speech_runs(log_odds, self.settings)
        if runs.any():
            runs &= holds_speech(samples, log_odds, allowed, self.settings, sample_rate)
        return runs


@cache
def installed_vad() -> Vad:
    """The VAD that this release ships."""
    return Vad(Path(__file__).with_name("speech.onnx").read_bytes(), INSTALLED_SETTINGS)


def find_speech(samples: Floats, allowed: Bools | None = None) -> Bools:
    """Say which 10 ms frames of a window hold speech.

    Parameters
    ----------
    samples : ndarray of shape (n_samples,)
        At most 20 s of finite mono audio at `SAMPLE_RATE`. Gain and DC offset do not matter.
    allowed : ndarray of shape (n_frames,), optional
        False for frames that may neither be speech nor count as evidence of it, such as echo.

    Returns
    -------
    ndarray of shape (n_frames,)
        True for speech, with pauses left out. All False unless `holds_speech` agrees.
    """
    return installed_vad().find_speech(samples, allowed)


def speech_log_odds(samples: Floats) -> Floats:
    """The network's score for each frame, from the 3.7 s before it and the 0.35 s after it."""
    return installed_vad().log_odds(samples)


def vad_features(samples: Floats) -> Floats:
    """The network's input, of shape (n_frames, N_BANDS + 1), with values from about -2 to 2.

    The first columns are the log of each mel band's share of the frame's power, so a loud click
    cannot hide its neighbours. The last is the log of that power over its recent peak.
    """
    slopes = slopes_of(samples)
    slopes /= max(np.abs(slopes).max(initial=0), 1e-30)  # Keeps the squares within float32.
    return features_of(band_powers(slopes))


def slopes_of(samples: Floats) -> Floats:
    """A pre-emphasis that removes an offset exactly, so that silence stays all zeros."""
    slopes = np.zeros(len(samples), np.float32)
    np.subtract(samples[1:], samples[:-1], out=slopes[1:])
    return slopes


def band_powers(slopes: Floats) -> Floats:
    """Each frame's mel bands and their sum. A row depends only on its own 32 ms."""
    spectrum = power_spectrum(frame_signal(slopes, SAMPLE_RATE, _N_FFT / SAMPLE_RATE), _N_FFT)
    return spectrum @ _bands_and_their_sum()


def spectrogram_bands(power: Floats) -> Floats:
    """Nearly `band_powers`, from the 16 kHz spectrogram, whose lower half has the same bins."""
    return power[:, : _N_FFT // 2 + 1] @ _spectrogram_filters()


def features_of(bands: Floats) -> Floats:
    """From `band_powers` at any gain to `vad_features`."""
    features = bands / max(bands[:, -1].max(initial=0), 1e-30)
    power = features[:, -1].copy()
    peak = recent_peak(power, _LEVEL_FRAMES) + np.float32(1e-25)
    features /= (power + _LEVEL_FLOOR * peak)[:, None]
    features += _SHAPE_FLOOR
    features[:, -1] = power / peak + _LEVEL_FLOOR
    np.log(features, out=features)
    features += _LOG_OFFSET
    features /= _LOG_SCALE
    return features


def fill_last_step(frames: NDArray[Any]) -> NDArray[Any]:
    """Repeat the last frame up to a multiple of `FRAMES_PER_STEP`."""
    return fill_up(frames, FRAMES_PER_STEP)


def discount_silence(log_odds: Floats, features: Floats) -> Floats:
    """Score frames at the level floor at most 0: the network gives false alarms between clicks."""
    silent = features[:, -1] * _LOG_SCALE - _LOG_OFFSET < np.log(1.1 * _LEVEL_FLOOR)
    return np.where(silent, np.minimum(log_odds, 0), log_odds)


def holds_speech(
    samples: Floats,
    log_odds: Floats,
    allowed: Bools,
    settings: VadSettings,
    sample_rate: int = SAMPLE_RATE,
) -> bool:
    """Whether a window has a stretch that is surely speech, or a likely one and little else.

    A lone word often scores no higher than the best moment of a long cry or a tune. But the word is
    all that stands out from the background, and that moment is not.
    """
    best = confidence(log_odds, settings.sure_frames)
    if best < settings.likely_log_odds or best >= settings.sure_log_odds:
        return best >= settings.sure_log_odds
    power = frame_signal(samples, sample_rate, 0.025).var(axis=1, dtype=np.float64)[allowed]
    foreground = np.maximum(power - 2 * np.quantile(power, 0.2), 0)
    return bool(foreground[log_odds[allowed] > 0].sum() > settings.likely_share * foreground.sum())


def speech_runs(log_odds: Floats, settings: VadSettings) -> Bools:
    """The runs of positive scores that are neither brief nor faint."""
    speech = np.zeros(len(log_odds), bool)
    for start, end in find_runs(log_odds > 0).tolist():
        if (
            end - start >= settings.min_run_frames
            and log_odds[start:end].max() >= settings.run_log_odds
        ):
            speech[start:end] = True
    return speech


def confidence(log_odds: Floats, n_frames: int) -> float:
    """The highest mean of `n_frames` scores in a row; minus infinity if there are fewer."""
    if len(log_odds) < n_frames:
        return -np.inf
    return float(np.convolve(log_odds, np.ones(n_frames), "valid").max()) / n_frames


def find_runs(mask: Bools) -> Ints:
    """The start and the exclusive end of each run of True, of shape (n_runs, 2)."""
    padded = np.zeros(len(mask) + 2, bool)
    padded[1:-1] = mask
    edges: Ints = (padded[1:] != padded[:-1]).nonzero()[0]
    return edges.reshape(-1, 2)


@cache
def _bands_and_their_sum() -> Floats:
    bands = mel_filters(SAMPLE_RATE, _N_FFT, N_BANDS, 70, 3800)
    return np.column_stack([bands, bands.sum(axis=1)])


@cache
def _spectrogram_filters() -> Floats:
    """They also change the spectrogram's pre-emphasis into that of `slopes_of`."""
    delays = np.exp(-2j * np.pi * np.arange(_N_FFT // 2 + 1) / spectrogram.N_FFT)
    gains = np.abs((1 - delays**2) / (1 - spectrogram.PRE_EMPHASIS * delays)) ** 2
    filters: Floats = (gains[:, None] * _bands_and_their_sum()).astype(np.float32)
    return filters


@lru_cache(maxsize=8)
def _network(graph: bytes) -> OnnxNetwork:
    return OnnxNetwork(graph)
