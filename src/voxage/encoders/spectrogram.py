"""The `spectrogram` front end of the compact encoder. The graph makes the bands of `log_mel`."""

from voxage.core.arrays import Floats
from voxage.encoders.encoder import EncoderSpec, FrontEnd, encode_rows
from voxage.features.onnx_session import Network
from voxage.features.spectrogram import spectrogram


def _encode(network: Network, samples: Floats, spec: EncoderSpec) -> Floats:
    return encode_rows(network, spectrogram(samples), spec)


FRONT_END = FrontEnd(_encode, hops_ms=(20, 40))
