"""A window that is still filling, and a running analysis of it."""

import numpy as np

from voxage.ages import N_CURVES
from voxage.analysis.sketches import NO_SKETCH, Sketch
from voxage.analysis.tally import Tally
from voxage.analysis.tracking import compact_frames
from voxage.arrays import Floats
from voxage.features import encoders
from voxage.features.frames import FRAMES_PER_S, HOP_S, count_frames
from voxage.features.listening import WINDOW_S, Speech, locate_speech
from voxage.model.classifier import Classifier

# In frames of 10 ms, and even, as an encoder's frame is two of them. The newest are analysed again
# at the next update, when what follows them is known.
_REVISED = 20
_ENCODER_CONTEXT = 60
# The detector needs more context to tell music from speech than to follow speech once it is found.
_CONTEXT_IN_SPEECH, _CONTEXT_IN_DOUBT = 80, 380
_RECENT_S = 2.0  # of speech


class OpenWindow:
    """Attributes
    ----------
    running : Tally or None
        As of the last `update`. It is close to what `close` gives.
    recent : Sketch
        Of the last two seconds of speech, which may reach into earlier windows.
    """

    def __init__(self, classifier: Classifier) -> None:
        self._classifier, self._rate = classifier, classifier.extractor.sample_rate
        self._samples = np.empty(round(WINDOW_S * self._rate), np.float32)
        self._is_speech = np.zeros(round(WINDOW_S * FRAMES_PER_S), bool)
        self._encoded: dict[str, Floats] = {}
        self._n_samples = self._n_analysed = 0
        self._earlier_curves: Floats = np.empty((0, N_CURVES), np.float32)
        self._recent_curves = self._earlier_curves
        self.running: Tally | None = None
        self.recent = NO_SKETCH

    @property
    def is_full(self) -> bool:
        return self._n_samples == len(self._samples)

    def add(self, samples: Floats) -> Floats:
        """Take what there is room for, and return the rest."""
        taken = samples[: len(self._samples) - self._n_samples]
        self._samples[self._n_samples :][: len(taken)] = taken
        self._n_samples += len(taken)
        return samples[len(taken) :]

    def update(self) -> None:
        """Analyse what is new, with a little of what came before it."""
        n_frames = count_frames(self._n_samples, self._rate) // 2 * 2
        if n_frames == self._n_analysed:
            return
        first, self._n_analysed = max(self._n_analysed - _REVISED, 0), n_frames
        had_speech = self._is_speech[first:].any()
        is_talking = self._is_speech[max(first - _CONTEXT_IN_SPEECH, 0) :].any()
        start = max(first - (_CONTEXT_IN_SPEECH if is_talking else _CONTEXT_IN_DOUBT), 0)
        marks = locate_speech(self._part(start).samples, self._rate).is_speech[first - start :]
        self._is_speech[first:n_frames] = marks
        if marks.any():
            self._encode(first)
        if marks.any() or had_speech:
            self._sum_up()

    def close(self) -> Tally | None:
        """Just what `predict` finds in this window."""
        if count_frames(self._n_samples, self._rate) == 0:
            return None
        window = locate_speech(self._samples[: self._n_samples], self._rate)
        return Tally.of_window(self._classifier, window) if window.is_speech.any() else None

    def successor(self) -> "OpenWindow":
        following = OpenWindow(self._classifier)
        if self._n_analysed > len(self._is_speech) - _RECENT_S * FRAMES_PER_S:
            following._earlier_curves = following._recent_curves = self._recent_curves
            following.recent = self.recent
        return following

    def _encode(self, first: int) -> None:
        start = max(first - _ENCODER_CONTEXT, 0)
        part = self._classifier.extractor.encode(self._part(start))
        for name, frames in {**part.encoded, "compact": compact_frames(part)}.items():
            if name not in self._encoded:
                shape = (len(self._is_speech) // 2, encoders.WIDTH)
                self._encoded[name] = np.zeros(shape, np.float32)
            self._encoded[name][first // 2 : self._n_analysed // 2] = frames[(first - start) // 2 :]

    def _sum_up(self) -> None:
        encoded = {name: frames[: self._n_analysed // 2] for name, frames in self._encoded.items()}
        window = self._part(0, encoded)
        self.running = Tally.of_window(self._classifier, window) if window.speech_s else None
        spoken = np.flatnonzero(window.is_speech[::2])[
            -(n_recent := round(_RECENT_S / HOP_S / 2)) :
        ]
        curves = np.concatenate([self._earlier_curves, encoded["compact"][spoken, :N_CURVES]])
        self._recent_curves = curves = curves[-n_recent:]
        self.recent = Sketch(2 * HOP_S * curves.sum(axis=0), 2 * HOP_S * len(curves))

    def _part(self, start: int, encoded: dict[str, Floats] | None = None) -> Speech:
        hop, end = self._rate // FRAMES_PER_S, self._n_analysed
        samples, marks = self._samples[start * hop : end * hop], self._is_speech[start:end]
        return Speech(samples, self._rate, marks, encoded=encoded or {})
