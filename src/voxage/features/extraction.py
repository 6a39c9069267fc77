"""The features that subsystems ask for, each computed once a window."""

from typing import Literal

import numpy as np

from voxage.arrays import NamedArrays
from voxage.features.listening import Speech
from voxage.features.mfcc import MfccSettings, speech_mfcc

FeatureName = Literal["mfcc", "functionals", "prosody"]


def extract(window: Speech, names: frozenset[FeatureName], mfcc: MfccSettings) -> NamedArrays:
    """The named features of a window's speech, and its `speech_s`."""
    signal = window.samples, window.sample_rate, window.is_speech
    features: NamedArrays = {"speech_s": np.array(window.speech_s)}
    if "mfcc" in names:
        features["mfcc"] = speech_mfcc(*signal, mfcc)
    if names & {"functionals", "prosody"}:
        # These load Numba, which would double the start-up of a model that does not use them.
        from voxage.features.functionals import functionals
        from voxage.features.pitch import track_pitch
        from voxage.features.prosody import syllable_prosody

        pitch = track_pitch(window.samples, window.sample_rate)
        if "functionals" in names:
            features["functionals"] = functionals(*signal, pitch)
        if "prosody" in names:
            features["prosody"] = syllable_prosody(*signal, pitch)
    return features
