"""The `log_mel` front end: 80 bands every 10 ms."""

import numpy as np

from voxage.audio.frames import frame_signal
from voxage.core.arrays import Floats
from voxage.encoders.encoder import SAMPLE_RATE, EncoderSpec, FrontEnd, encode_rows
from voxage.features.onnx_session import Network
from voxage.features.spectrogram import N_FFT
from voxage.features.spectrum import mel_filters, power_spectrum, pre_emphasise, recent_peak

N_BANDS, BAND_HZ = 80, (60, 7600)
LEVEL_FRAMES = 128
FLOOR = 1e-7


def log_mel(samples: Floats) -> Floats:
    """Log mel energies every 10 ms, of shape (n_frames, `N_BANDS`), from about -2 to 2.

    They are relative to the loudest frame of the last 1.28 s, so neither gain nor anything that
    comes later changes them.
    """
    frames = frame_signal(pre_emphasise(samples), SAMPLE_RATE, N_FFT / SAMPLE_RATE)
    energies = power_spectrum(frames, N_FFT) @ mel_filters(SAMPLE_RATE, N_FFT, N_BANDS, *BAND_HZ)
    energies /= recent_peak(energies.sum(axis=1), LEVEL_FRAMES)[:, None] + np.float32(1e-25)
    logs: Floats = np.log(energies + FLOOR)
    return (logs + 8) / 4


def _encode(network: Network, samples: Floats, spec: EncoderSpec) -> Floats:
    bands = log_mel(samples)
    if spec.alignment_ms == 20:  # such a graph takes any length, and uses an odd last frame
        return network(bands)
    return encode_rows(network, bands, spec)


FRONT_END = FrontEnd(_encode, hops_ms=(20, 40))
