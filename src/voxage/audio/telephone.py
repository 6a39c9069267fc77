"""Simulate a telephone line: its band, its sample rate and its codec."""

from fractions import Fraction

import av
import numpy as np
import soxr
from av.audio.codeccontext import AudioCodecContext

from voxage.arrays import Floats
from voxage.errors import UsageError

TELEPHONE_RATE = 8000
TELEPHONE_CODECS = ("g711", "alaw", "g726", "opus")

_BAND_HZ = (300, 3400)
_FILTER_TAPS = 161  # the band's edges are about 150 Hz wide
_PEAK = 0.5
# FFmpeg's name for each codec, and its bit rate.
_ENCODERS = {
    "g711": ("pcm_mulaw", 64_000),
    "alaw": ("pcm_alaw", 64_000),
    "g726": ("g726", 32_000),
    "opus": ("libopus", 8_000),
}


def through_telephone(samples: Floats, sample_rate: int, codec: str = "g711") -> Floats:
    """Pass mono samples through 300-3400 Hz and a codec, and return them at 8 kHz as float32.

    `codec` is `g711` (mu-law), `alaw`, `g726` (32 kbit/s) or `opus` (narrowband, 8 kbit/s).
    The codec is fed at a fixed peak level and the gain is undone afterwards, so neither a quiet
    nor a loud recording suffers for its level.
    """
    if codec not in _ENCODERS:
        raise UsageError(f"{codec!r} is not a telephone codec. Use one of {', '.join(_ENCODERS)}.")
    if samples.ndim != 1:
        raise UsageError(f"a telephone line is mono, but the samples have shape {samples.shape}.")
    narrow: Floats = soxr.resample(samples.astype(np.float32), sample_rate, TELEPHONE_RATE)
    if not narrow.any():
        return narrow
    narrow = _band_pass(narrow)
    gain = _PEAK * 32768 / float(np.abs(narrow).max())
    return (_round_trip(narrow * gain, *_ENCODERS[codec]) / gain).astype(np.float32)


def _band_pass(samples: Floats) -> Floats:
    """A windowed-sinc filter with no delay."""
    reach = _FILTER_TAPS // 2
    lags = np.arange(-reach, reach + 1)
    low, high = (2 * edge_hz / TELEPHONE_RATE for edge_hz in _BAND_HZ)
    taps = (high * np.sinc(high * lags) - low * np.sinc(low * lags)) * np.hamming(_FILTER_TAPS)
    return np.convolve(samples, taps)[reach:-reach]


def _round_trip(samples: Floats, name: str, bit_rate: int) -> Floats:
    """Encode and decode samples on the 16-bit scale."""
    frame = av.AudioFrame.from_ndarray(np.rint(samples).astype(np.int16)[None], "s16", "mono")
    frame.sample_rate, frame.pts = TELEPHONE_RATE, 0
    frame.time_base = Fraction(1, TELEPHONE_RATE)
    encoder, decoder = _codec(name, "w", bit_rate), _codec(name, "r", bit_rate)
    packets = [*encoder.encode(frame), *encoder.encode(None)]
    decoder.extradata = encoder.extradata
    decoded = [frame for packet in packets for frame in decoder.decode(packet)]
    joined = np.concatenate([frame.to_ndarray()[0] for frame in decoded]).astype(np.float32)
    narrow: Floats = soxr.resample(joined, decoded[0].sample_rate, TELEPHONE_RATE)
    return narrow[: len(samples)]


def _codec(name: str, mode: str, bit_rate: int) -> AudioCodecContext:
    context = av.CodecContext.create(name, mode)
    context.sample_rate, context.layout, context.format = TELEPHONE_RATE, "mono", "s16"
    context.bit_rate = bit_rate
    return context
