"""Random rooms, microphones, noises, noise suppressors and telephone lines.

Functions of tensors work on a batch of shape (n_examples, n_samples), on its own device, and draw
from PyTorch's generator. Those of arrays take one example. Except for changes of speed and tempo,
the result is as long as the input, and in time with it.
"""

import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import soundfile
import soxr
import torch
from numpy.random import Generator
from scipy.fft import next_fast_len
from torch import Tensor, fft
from torch.nn import functional

from voxage.audio import TELEPHONE_RATE, through_telephone
from voxage.core.arrays import Floats

_EQUALISER_POINTS, _LOWEST_HZ = 10, 60
_STRETCH_HOP_S, _STRETCH_REACH_S = 0.015, 0.00625
_SUPPRESSOR_FRAME_S = 0.032
_MU = 255  # G.711's
_CODECS = ["gsm"] * 5 + ["g726", "g723", "opus", "opus"]

Range = tuple[float, float]


@dataclass(frozen=True)
class Channels:
    """The share of examples that get each effect, and the ranges that its settings come from."""

    room: float = 0.35
    decay_s: Range = (0.1, 0.7)  # the time to fall by 60 dB
    reverberation: Range = (0.1, 1.0)  # its amplitude over the direct sound's
    noise: float = 0.6
    snr_db: Range = (8, 45)
    recorded_noise: float = 0.35  # of the noises; the others are steady, from white to brown
    clipping: float = 0.07
    suppression: float = 0.2
    telephone: float = 0.25


def through_channel(samples: Tensor, sample_rate: int, noises: Tensor, chances: Channels) -> Tensor:
    """A room, a microphone, noise, overload, a suppressor and a line. `noises` is one recording."""
    samples = _unit_variance(through_room(samples, sample_rate, chances))
    gains = 10 ** (-_uniform(samples, *chances.snr_db) / 20) * _chosen(samples, chances.noise)
    samples = samples + gains * _noise(samples, noises, chances.recorded_noise)
    limits = _peaks(samples) * _uniform(samples, 0.2, 0.8)
    samples = samples.clamp(-limits, limits).where(_chosen(samples, chances.clipping), samples)
    for share, effect in (
        (chances.suppression, suppress_noise),
        (chances.telephone, _through_line),
    ):
        samples = to_some(
            samples, _chosen(samples, share), partial(effect, sample_rate=sample_rate)
        )
    return samples


def to_some(samples: Tensor, is_chosen: Tensor, effect: Callable[[Tensor], Tensor]) -> Tensor:
    """The batch, with an effect on the chosen examples."""
    rows = is_chosen.nonzero()[:, 0]
    return samples.index_copy(0, rows, effect(samples[rows])) if len(rows) else samples


def suppress_noise(samples: Tensor, sample_rate: int) -> Tensor:
    """As a mobile phone does: a Wiener filter against steady noise, and then a limiter.

    It leaves holes between the harmonics and silence between the words, and flattens a shout.
    """
    n_fft = round(_SUPPRESSOR_FRAME_S * sample_rate)
    window = torch.hann_window(n_fft, device=samples.device).sqrt()
    spectra = torch.stft(samples, n_fft, n_fft // 2, window=window, return_complex=True)
    power = spectra.real.square() + spectra.imag.square()
    power = power / (power.mean((1, 2), keepdim=True) + 1e-30) + 1e-12

    def uniform(low: float, high: float) -> Tensor:
        return _uniform(samples, low, high)[..., None]

    # The geometric mean lies near the noise in a pause, and above it where speech never stops.
    noise = power.log().mean(2, keepdim=True).exp() * 10 ** uniform(-0.3, 1)
    smoothed = functional.avg_pool1d(power, 3, 1, 1)
    gains = (smoothed / (smoothed + noise)).square().maximum(10 ** uniform(-3, -0.6))
    levels = smoothed.mean(1, keepdim=True) / 10 ** uniform(-1.5, 1)
    gains = gains * levels.clamp(1) ** -uniform(0, 0.45)
    return torch.istft(spectra * gains, n_fft, n_fft // 2, window=window, length=samples.shape[1])


def through_room(samples: Tensor, sample_rate: int, chances: Channels) -> Tensor:
    """Perhaps a room, and then a microphone."""
    times_s = torch.arange(int(0.7 * chances.decay_s[1] * sample_rate), device=samples.device)
    decays = 1e-3 ** (times_s / sample_rate / _uniform(samples, *chances.decay_s))
    tails = functional.normalize(torch.randn_like(decays) * decays)
    tails *= _uniform(samples, *chances.reverberation) * _chosen(samples, chances.room)
    n_fft = next_fast_len(samples.shape[1] + len(times_s), real=True)
    hz = fft.rfftfreq(n_fft, 1 / sample_rate, device=samples.device) + 1
    spectra = fft.rfft(samples, n_fft) * (1 + fft.rfft(tails, n_fft)) * _microphones(samples, hz)
    filtered: Tensor = fft.irfft(spectra, n_fft)[:, : samples.shape[1]]
    return filtered


def through_codec(
    rng: Generator, samples: Floats, sample_rate: int, codecs: Sequence[str] = _CODECS
) -> Floats:
    """One example through a real telephone codec, by default one of a low bit rate."""
    codec = str(rng.choice(codecs))
    narrowband = through_telephone(samples, sample_rate, "g711" if codec == "gsm" else codec)
    if codec == "gsm":
        level, file = rng.uniform(0.1, 0.9) / (np.abs(narrowband).max() + 1e-9), io.BytesIO()
        soundfile.write(file, narrowband * level, TELEPHONE_RATE, "GSM610", format="WAV")
        narrowband = soundfile.read(io.BytesIO(file.getvalue()), dtype="float32")[0]
    widened: Floats = soxr.resample(np.pad(narrowband, (0, 2)), TELEPHONE_RATE, sample_rate)
    return widened[: len(samples)]


def change_speed(samples: Floats, sample_rate: int, factor: float) -> Floats:
    """Speed perturbation: playing faster raises the pitch and the formants alike."""
    changed: Floats = soxr.resample(samples, sample_rate * factor, sample_rate, "LQ")
    return changed


def time_stretch(samples: Floats, sample_rate: int, factor: float) -> Floats:
    """Scale the length at the same pitch, by overlapping pieces that match (WSOLA)."""
    hop, reach = round(_STRETCH_HOP_S * sample_rate), round(_STRETCH_REACH_S * sample_rate)
    taper = np.hanning(2 * hop + 1)[:-1]
    padded = np.pad(samples, (reach, 4 * hop + reach))
    stretched = np.zeros(int(len(samples) * factor) + 2 * hop, np.float32)
    taken = reach - hop
    for start in range(0, len(stretched) - 2 * hop, hop):
        near, target = int(start / factor), padded[max(taken + hop, 0) :][: 2 * hop]
        taken = near + int(np.correlate(padded[near : near + 2 * (hop + reach)], target).argmax())
        stretched[start : start + 2 * hop] += taper * padded[taken : taken + 2 * hop]
    return stretched


def _microphones(samples: Tensor, hz: Tensor) -> Tensor:
    """Gains at each frequency: a tilt, ripples, and perhaps a cut at either end."""
    points = torch.arange(_EQUALISER_POINTS, device=hz.device)
    points_db = torch.randn(len(samples), len(points), device=hz.device) * _uniform(samples, 0, 5)
    points_db += 0.9 * torch.randn_like(samples[:, :1]) * points
    places = points[-1] * torch.log(hz / _LOWEST_HZ).clamp(0) / torch.log(hz[-1] / _LOWEST_HZ)
    gains: Tensor = 10 ** (points_db / 20) @ (1 - (places - points[:, None]).abs()).clamp(0)
    gains *= _high_pass(hz, _uniform(samples, 50, 300) * _chosen(samples, 0.3))
    cuts_hz = hz[-1] * _uniform(samples, 0.56, 0.98)
    return gains * ((cuts_hz - hz) / 300).clamp(0, 1).where(_chosen(samples, 0.2), 1)


def _noise(samples: Tensor, noises: Tensor, recorded_share: float) -> Tensor:
    n_examples, n_samples = samples.shape
    if len(noises) < n_samples:
        noises = noises.tile(n_samples // len(noises) + 1)
    excerpts = noises.unfold(0, n_samples, 1)
    recorded = excerpts[torch.randint(len(excerpts), (n_examples,), device=samples.device)]
    slopes = torch.linspace(1, 200, n_samples // 2 + 1, device=samples.device)
    spectra = fft.rfft(torch.randn_like(samples)) * slopes ** -_uniform(samples, 0, 1)
    steady = fft.irfft(spectra, n_samples)
    return _unit_variance(recorded.where(_chosen(samples, recorded_share), steady))


def _through_line(samples: Tensor, sample_rate: int) -> Tensor:
    """A handset's own band, then G.711 at any level. The length must be a whole number of hops."""
    n_samples = samples.shape[1]
    n_narrow = n_samples * TELEPHONE_RATE // sample_rate
    hz = fft.rfftfreq(n_narrow, 1 / TELEPHONE_RATE, device=samples.device) + 1
    low_hz, high_hz = _uniform(samples, 30, 380), _uniform(samples, 3200, 4000)
    band = _high_pass(hz, low_hz) ** _uniform(samples, 0.7, 3) * ((high_hz - hz) / 150).clamp(0, 1)
    narrow = fft.irfft(fft.rfft(samples)[:, : len(hz)] * band, n_narrow)
    narrow *= _uniform(samples, 0.05, 1) / _peaks(narrow)
    codes = (128 * (_MU * narrow.abs()).log1p() / np.log1p(_MU)).round()
    decoded = narrow.sign() * (codes / 128 * np.log1p(_MU)).expm1()
    return _unit_variance(fft.irfft(fft.rfft(decoded), n_samples))


def _high_pass(hz: Tensor, cuts_hz: Tensor) -> Tensor:
    return (1 + (cuts_hz / hz) ** 4).rsqrt()


def _uniform(batch: Tensor, low: float, high: float) -> Tensor:
    """A value for each example, as a column."""
    return torch.empty_like(batch[:, :1]).uniform_(low, high)


def _chosen(batch: Tensor, share: float) -> Tensor:
    return _uniform(batch, 0, 1) < share


def _peaks(batch: Tensor) -> Tensor:
    return batch.abs().amax(1, keepdim=True) + 1e-9


def _unit_variance(batch: Tensor) -> Tensor:
    return batch / (batch.std(1, keepdim=True) + 1e-9)
