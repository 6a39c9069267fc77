"""An encoder: 16 kHz sound to 50 frames a second, and their mean over the speech."""

import threading
from collections.abc import Callable

import numpy as np

from voxage.arrays import Bools, Floats
from voxage.features.encoders.log_mel import log_mel
from voxage.features.encoders.wav2vec2 import open_wav2vec2
from voxage.features.onnx_session import open_network


def _open_compact(graph: bytes) -> Callable[[Floats], Floats]:
    network = open_network(graph)
    return lambda samples: network(log_mel(samples))


_OPENERS = {"compact": _open_compact, "wav2vec2": open_wav2vec2}
NAMES = frozenset(_OPENERS)
WIDTH = 128  # of a frame


class Encoder:
    """A frame's first `ages.N_CURVES` values are evidence of gender and age. The rest describe
    the voice, for a new head to use. The graph is opened at first use.
    """

    def __init__(self, name: str, graph: bytes) -> None:
        self.name, self.graph = name, graph
        self._network: Callable[[Floats], Floats] | None = None
        self._lock = threading.Lock()

    def open(self) -> Callable[[Floats], Floats]:
        with self._lock:
            self._network = self._network or _OPENERS[self.name](self.graph)
        return self._network

    def frames(self, samples: Floats) -> Floats:
        """One row for every whole 20 ms."""
        return self.open()(samples)


def mean_frame(frames: Floats, is_speech: Bools) -> Floats:
    """The mean over the speech, which has one mark for every 10 ms. Means of parts add up."""
    weights = speech_weights(is_speech)
    return weights @ frames / float(weights.sum())


def speech_weights(is_speech: Bools) -> Floats:
    """How many of each 20 ms frame's two halves are speech."""
    weights: Floats = is_speech[: len(is_speech) // 2 * 2].reshape(-1, 2).sum(1, dtype=np.float32)
    return weights
