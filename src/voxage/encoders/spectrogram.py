"""The `spectrogram` front end of the compact encoder. The graph makes the bands of `log_mel`."""

import numpy as np

from voxage.audio.frames import frames_in
from voxage.core.arrays import Floats
from voxage.encoders.encoder import EncoderSpec, FrontEnd
from voxage.features.onnx_session import Network
from voxage.features.spectrogram import spectrogram


def encode_spectrogram(network: Network, power: Floats, spec: EncoderSpec) -> Floats:
    """The last row is repeated up to the alignment, and the extra frames are dropped."""
    n_frames, n_extra = len(power), -len(power) % frames_in(spec.alignment_ms)
    frames = network(np.concatenate([power, *[power[-1:]] * n_extra]) if n_extra else power)
    return frames[: len(frames) - (n_frames + n_extra) // spec.stride + n_frames // spec.stride]


def _encode(network: Network, samples: Floats, spec: EncoderSpec) -> Floats:
    return encode_spectrogram(network, spectrogram(samples), spec)


FRONT_END = FrontEnd(_encode, hops_ms=(20, 40))
