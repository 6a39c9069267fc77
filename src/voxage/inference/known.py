"""Known voices: from a user's samples to the embeddings that name the voices of a recording."""

from collections.abc import Iterable
from operator import add

import numpy as np
from msgspec.structs import replace

from voxage.audio import TELEPHONE_RATE, Recording, through_telephone
from voxage.core.errors import AudioError
from voxage.features.windows import Window, resample
from voxage.inference.clustering import Embeddings, agglomerate
from voxage.inference.diarisation import Diariser, Speech, Voice

LEAST_SPEECH_S = 1.0  # of a known voice

_MOST_UNMERGED = 128


def sample_voices(diariser: Diariser, recording: Recording) -> list[Embeddings]:
    """Each voice of a sample, in two rows: as it is, and as it would be on a telephone line.

    Raises `AudioError`.
    """
    diariser = replace(diariser, n_voices=None, known=(), expects_one=False)
    channels = diariser.classifier.extractor.sum_windows(
        recording, lambda window: _Bands(map(diariser.speech_of, (window, _on_a_line(window))))
    )
    voices = []
    for wide, narrow in (each.total for each in channels if each.total):
        on_line = Embeddings.join([x.embedding for x in diariser.voices_of(narrow) if x.embedding])
        for own in (x.embedding for x in diariser.voices_of(wide) if x.embedding):
            closest = int((on_line.units @ own.units[0]).argmax())
            voices.append(Embeddings.join([own, on_line[closest : closest + 1]]))
    return voices


def known_voices(diariser: Diariser, name: str, sampled: Iterable[Embeddings]) -> list[Voice]:
    """The different people among some `sample_voices`. Raises `AudioError` if there are none."""
    voices: list[Embeddings] = []
    most = _MOST_UNMERGED
    for voice in sampled:
        voices.append(voice)
        if len(voices) >= most:
            voices = _merged(diariser, voices)
            most = len(voices) + _MOST_UNMERGED
    voices = _merged(diariser, voices) if voices else []
    longest_s = max((round(float(x.seconds[0]), 2) for x in voices), default=0)
    if longest_s < LEAST_SPEECH_S:
        found = f"only {longest_s:g} s of anyone's speech" if longest_s else "no speech"
        raise AudioError(f"its samples hold {found}, and a known voice needs {LEAST_SPEECH_S:g} s.")
    return [
        Voice(embedding=each, known_as=name)
        for each in voices
        if round(float(each.seconds[0]), 2) >= LEAST_SPEECH_S
    ]


class _Bands(tuple[Speech, ...]):
    """The same speech in each band. It adds up band by band."""

    def __add__(self, other: "_Bands") -> "_Bands":  # type: ignore[override]
        return _Bands(map(add, self, other))


def _on_a_line(window: Window) -> Window:
    narrow = through_telephone(window.samples, window.sample_rate)
    samples = resample(narrow / (np.abs(narrow).max() or 1), TELEPHONE_RATE, window.sample_rate)
    samples = np.pad(samples, (0, max(len(window.samples) - len(samples), 0)))
    return window.with_samples(samples[: len(window.samples)], window.sample_rate)


def _merged(diariser: Diariser, voices: list[Embeddings]) -> list[Embeddings]:
    settings = diariser.clustering
    wide, narrow = (Embeddings.join([x[row : row + 1] for x in voices]) for row in (0, 1))
    labels = agglomerate(wide, settings, settings.threshold)
    bands = wide.pooled(labels), narrow.pooled(labels)
    return [Embeddings.join([x[i : i + 1] for x in bands]) for i in range(labels.max() + 1)]
