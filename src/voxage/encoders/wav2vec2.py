"""The `wav2vec2` front end: standardised samples, in pieces that bound the cost of attention.

A model holds the graph of the first layers and our head, and names the published weights.
"""

from itertools import pairwise

import numpy as np

from voxage.core.arrays import Floats
from voxage.encoders.checkpoint import Checkpoint
from voxage.encoders.encoder import SAMPLE_RATE, EncoderSpec, FrontEnd
from voxage.features.onnx_session import Network

HOP_SAMPLES = 320  # 20 ms at 16 kHz
MARGIN_SAMPLES = 40  # a frame sees this far beyond each end of its hop
_PIECE_FRAMES = 300  # attention grows with the square of this

BASE_960H = Checkpoint(  # Apache-2.0
    repository="facebook/wav2vec2-base-960h",
    revision="22aad52d435eb6dbaf354bdad9b0da84ce7d6156",
    sha256="8aa76ab2243c81747a1f832954586bc566090c83a0ac167df6f31f0fa917d74a",
    megabytes=378,
)


def _encode(network: Network, samples: Floats, spec: EncoderSpec) -> Floats:
    """A row for every 20 ms, from equal pieces of at most 6 s, each brought to unit variance."""
    n_frames = len(samples) // HOP_SAMPLES
    padded = np.pad(samples.astype(np.float32), MARGIN_SAMPLES)
    edges = np.linspace(0, n_frames, -(-n_frames // _PIECE_FRAMES) + 1).astype(int) * HOP_SAMPLES
    pieces = (padded[start : end + 2 * MARGIN_SAMPLES] for start, end in pairwise(edges))
    return np.concatenate([network((x - x.mean()) / (x.std() + 1e-12)) for x in pieces])


FRONT_END = FrontEnd(_encode, hops_ms=(20,), inputs_per_s=SAMPLE_RATE)
