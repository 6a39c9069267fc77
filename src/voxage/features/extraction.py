"""The features that subsystems ask for, each computed once a window."""

import hashlib
from collections.abc import Iterable, Mapping
from copy import copy
from dataclasses import replace
from typing import Literal

import numpy as np

from voxage.arrays import Floats, NamedArrays
from voxage.cache import code_digest, digest
from voxage.features import encoders
from voxage.features.listening import Speech
from voxage.features.mfcc import MfccSettings, speech_mfcc
from voxage.parallel import one_blas_thread

FeatureName = Literal["mfcc", "functionals", "prosody", "compact", "wav2vec2"]


class Extractor:
    """Turns a window of speech into the named features.

    The papers' features are taken at `paper_rate`. `graphs` holds each encoder's ONNX graph.
    """

    def __init__(
        self,
        names: frozenset[FeatureName],
        paper_rate: int,
        mfcc: MfccSettings,
        graphs: Mapping[str, bytes],
    ) -> None:
        self.names, self._paper_rate, self._mfcc = names, paper_rate, mfcc
        self._encoders = {
            name: encoders.Encoder(name, graphs[name]) for name in names & encoders.NAMES
        }
        self.sample_rate = encoders.SAMPLE_RATE if self._encoders else paper_rate

    def __call__(self, window: Speech) -> NamedArrays:
        """The features of a window at `sample_rate`, and its `speech_s`."""
        features: NamedArrays = {"speech_s": np.array(window.speech_s)}
        encoded = self.encode(window).encoded
        for name in self.names & encoders.NAMES:
            features[name] = encoders.mean_frame(encoded[name], window.is_speech)
        if self.names - encoders.NAMES:
            features |= self._paper_features(window.at_rate(self._paper_rate))
        return features

    @one_blas_thread
    def encode(self, window: Speech) -> Speech:
        """The window with its encoders' frames, so that its parts cost little to describe."""
        missing = (self.names & encoders.NAMES) - window.encoded.keys()
        frames: dict[str, Floats] = {
            name: self._encoders[name].frames(window.samples) for name in missing
        }
        return replace(window, encoded={**window.encoded, **frames})

    def open(self) -> None:
        """Open the encoders now, so that missing weights are found before any work is done."""
        for encoder in self._encoders.values():
            encoder.open()

    def only(self, names: Iterable[FeatureName]) -> "Extractor":
        """An extractor of fewer features, which gives for them just what this one does."""
        fewer = copy(self)
        fewer.names = frozenset(names)
        return fewer

    def key(self, name: FeatureName) -> str:
        """Stands for everything but the audio that a feature depends on."""
        shared = (name, self.sample_rate, code_digest("audio", "features"))
        if name in self._encoders:
            graph = hashlib.sha256(self._encoders[name].graph).hexdigest()
            return digest(shared, graph, code_digest("features/encoders"))
        return digest(shared, self._paper_rate, self._mfcc if name == "mfcc" else None)

    def _paper_features(self, window: Speech) -> NamedArrays:
        signal = window.samples, window.sample_rate, window.is_speech
        features: NamedArrays = {}
        if "mfcc" in self.names:
            features["mfcc"] = speech_mfcc(*signal, self._mfcc)
        if self.names & {"functionals", "prosody"}:
            # These load Numba, which would double the start-up of a model that does not use them.
            from voxage.features.functionals import functionals
            from voxage.features.pitch import track_pitch
            from voxage.features.prosody import syllable_prosody

            pitch = track_pitch(window.samples, window.sample_rate)
            if "functionals" in self.names:
                features["functionals"] = functionals(*signal, pitch)
            if "prosody" in self.names:
                features["prosody"] = syllable_prosody(*signal, pitch)
        return features
