"""The features that subsystems ask for, each computed once a window."""

import hashlib
from collections.abc import Callable, Collection, Iterable, Mapping
from copy import copy
from typing import Final, Literal

import numpy as np
from msgspec.structs import replace

from voxage.audio import Recording
from voxage.core.ages import N_CURVES
from voxage.core.arrays import Floats, NamedArrays
from voxage.core.cache import code_digest, digest
from voxage.core.errors import ModelError
from voxage.core.parallel import one_blas_thread
from voxage.encoders import NAMES, SAMPLE_RATE, TRACKER, TRACKER_APART, Encoder
from voxage.encoders.encoder import encode_rows
from voxage.encoders.speaker import SpeakerEncoder
from voxage.features.mfcc import MfccSettings, speech_mfcc
from voxage.features.speech import Vad
from voxage.features.windows import Channel, Total, Window, sum_windows

FeatureName = Literal["mfcc", "functionals", "prosody", "compact", "wav2vec2", "speaker_encoder"]
SPEAKER_ENCODER: Final = "speaker_encoder"  # a user's own: its feature, subsystem and graph


class Extractor:
    """Finds the speech in a recording, and turns a window of it into the named features.

    The papers' features are taken at `paper_rate`. `encoders` has those among `names`, and the one
    that tracks speakers.
    """

    def __init__(
        self,
        names: frozenset[FeatureName],
        paper_rate: int,
        mfcc: MfccSettings,
        encoders: Mapping[str, Encoder],
        vad: Vad,
        fixed_formant_order: bool = False,
        speaker_encoder: SpeakerEncoder | None = None,
    ) -> None:
        for name, encoder in encoders.items():
            if encoder.spec.columns.get("evidence") != (0, N_CURVES):
                raise ModelError(
                    f"the `{name}` encoder needs `evidence` as columns 0 to {N_CURVES}."
                )
        self.names, self._paper_rate, self._mfcc = names, paper_rate, mfcc
        self.encoders, self.vad = encoders, vad
        self.fixed_formant_order = fixed_formant_order
        self.speaker_encoder = speaker_encoder
        self.tracker = TRACKER_APART if TRACKER_APART in encoders else TRACKER
        self.sample_rate = SAMPLE_RATE if names & NAMES else paper_rate

    def __call__(self, window: Window) -> NamedArrays:
        """The features of a window at `sample_rate`, and its `speech_s`."""
        features: NamedArrays = {"speech_s": np.array(window.speech_s)}
        encoded = self._encode(window, self.names & NAMES).encoded
        for name in self.names & NAMES:
            features[name] = self.encoders[name].spec.mean_frame(encoded[name], window.is_speech)
        if self.speaker_encoder and SPEAKER_ENCODER in self.names:
            features[SPEAKER_ENCODER] = self.speaker_encoder.embed_window(window)
        if self.names - NAMES - {SPEAKER_ENCODER}:
            features |= self._paper_features(window.at_rate(self._paper_rate))
        return features

    def sum_windows(
        self, recording: Recording, analyse: Callable[[Window], Total]
    ) -> list[Channel[Total]]:
        """As the function `sum_windows`, at this extractor's rate and with its VAD."""
        return sum_windows(recording, self.sample_rate, analyse, self.vad)

    def encode(self, window: Window) -> Window:
        """The window with the frames that tracking and scoring need, each encoded only once."""
        return self._encode(window, {self.tracker, *self.names & NAMES})

    def open(self) -> None:
        """Open the encoders now, so that missing weights are found before any work is done."""
        for encoder in self.encoders.values():
            encoder.open()

    def only(self, names: Iterable[FeatureName]) -> "Extractor":
        """An extractor of fewer features, which gives for them just what this one does."""
        fewer = copy(self)
        fewer.names = frozenset(names)
        return fewer

    def key(self, name: FeatureName) -> str:
        """Stands for everything but the audio that a feature depends on."""
        vad = hashlib.sha256(self.vad.graph).hexdigest(), self.vad.settings
        shared = (name, self.sample_rate, vad, code_digest("audio", "features", "subsystems"))
        if self.speaker_encoder and name == SPEAKER_ENCODER:
            return digest(shared, self.speaker_encoder.checksum, code_digest("encoders"))
        if encoder := self.encoders.get(name):
            graph = hashlib.sha256(encoder.graph).hexdigest()
            return digest(shared, graph, encoder.spec, encoder.device, code_digest("encoders"))
        settings = {"mfcc": self._mfcc, "prosody": self.fixed_formant_order}.get(name)
        return digest(shared, self._paper_rate, settings)

    def _encode(self, window: Window, names: Collection[str]) -> Window:
        if not (missing := [x for x in self.encoders if x in names and x not in window.encoded]):
            return window
        frames = {name: _frames_of(self.encoders[name], window) for name in missing}
        return replace(window, encoded={**window.encoded, **frames}, power=None)

    def _paper_features(self, window: Window) -> NamedArrays:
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
                features["prosody"] = syllable_prosody(
                    *signal, pitch, fixed_order=self.fixed_formant_order
                )
        return features


@one_blas_thread
def _frames_of(encoder: Encoder, window: Window) -> Floats:
    """A graph that has state gets the samples that a stream gives it, so that both agree."""
    window = window.at_rate(encoder.spec.sample_rate)
    if window.power is not None and encoder.spec.front_end == "spectrogram":
        return encode_rows(encoder.open(), window.power, encoder.spec)
    if encoder.open().has_state and window.unlevelled is not None:
        return encoder.frames(window.unlevelled)
    return encoder.speech_frames(window.samples, window.is_speech)
