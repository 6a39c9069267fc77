"""The window of a stream that is still filling: its samples, VAD marks and encoder frames."""

import math

import numpy as np
from msgspec.structs import replace

from voxage.audio.frames import FRAMES_PER_S, HOP_S, count_frames, frames_in, round_down
from voxage.core.arrays import Bools, Floats
from voxage.encoders.running import RunningEncoder
from voxage.encoders.speaker import StretchCache
from voxage.features import speech as vad
from voxage.features.windows import WINDOW_S, Window, detect_speech, resample
from voxage.inference.diarisation import Diariser, Speech

_MARGIN_FRAMES = 4  # that a new piece's spectra need before it, with the resampler's


class StreamBuffer:
    """Positions are in frames of 10 ms. The newest are analysed again when more is known.

    `source_rate` is the rate that the audio had before it was resampled for the model.
    """

    def __init__(self, diariser: Diariser, source_rate: int, start_s: float = 0.0) -> None:
        self._diariser, self._source_rate, self._start_s = diariser, source_rate, start_s
        self._extractor = extractor = diariser.classifier.extractor
        self._settings, self._rate = diariser.classifier.settings.stream, extractor.sample_rate
        self._specs = {name: each.spec for name, each in extractor.encoders.items()}
        self._encoders = {
            name: RunningEncoder(each, self._rate) for name, each in extractor.encoders.items()
        }
        self._alignment = frames_in(math.lcm(*(x.alignment_ms for x in self._specs.values())))
        self._samples = np.empty(round(WINDOW_S * self._rate), np.float32)
        self._is_speech = np.zeros(round(WINDOW_S * FRAMES_PER_S), bool)
        self._bands = np.empty((0, vad.N_BANDS + 1), np.float32)  # the VAD's, of the latest frames
        self._stretches: StretchCache = {}
        self._n_samples = self.n_analysed = 0

    @property
    def is_full(self) -> bool:
        return self._n_samples == len(self._samples)

    def add(self, samples: Floats) -> Floats:
        """Take what there is room for, and return the rest."""
        taken = samples[: len(self._samples) - self._n_samples]
        self._samples[self._n_samples :][: len(taken)] = taken
        self._n_samples += len(taken)
        return samples[len(taken) :]

    def update(self) -> bool:
        """Analyse what is new. Says whether the speech has changed."""
        n_frames = round_down(count_frames(self._n_samples, self._rate), self._alignment)
        if n_frames == self.n_analysed:
            return False
        first = round_down(self.n_analysed - frames_in(self._settings.revised_ms), self._alignment)
        had_speech = self._is_speech[first:].any()
        self._extend_bands(n_frames)
        marks = self._is_speech[first:n_frames] = self._find_speech(first)
        has_changed = bool(had_speech or marks.any())
        for encoder in self._encoders.values():
            if has_changed:
                encoder.extend(self._samples[: self._to_samples(n_frames)], first)
            else:
                encoder.skip_to(n_frames)
        return has_changed

    def speech_s(self, first: int) -> float:
        return HOP_S * int(np.count_nonzero(self._is_speech[first:]))

    def speech(self, first: int = 0) -> Speech:
        """From a frame on, as of the last `update`. All of it is close to `final_speech`."""
        end, encoded = self.n_analysed, {}
        for name, spec in self._specs.items():
            encoded[name] = self._encoders[name].frames[first // spec.stride : end // spec.stride]
        samples = self._samples[self._to_samples(first) : self._to_samples(end)]
        start_s = self._start_s + HOP_S * first
        window = Window(samples, self._rate, self._is_speech[first:end], start_s, encoded)
        if not self.speech_s(first):
            return Speech(self._diariser)
        return self._diariser.speech_of(window, None if first else self._stretches)

    def final_speech(self) -> Speech:
        """Just what `predict` finds in this window."""
        samples, encoded = self._samples[: self._n_samples], {}
        if (n_frames := count_frames(len(samples), self._rate)) == 0:
            return Speech(self._diariser)
        window = detect_speech(samples, self._rate, vad=self._extractor.vad)
        if not window.speech_s:
            return Speech(self._diariser)
        for name, encoder in self._encoders.items():
            if encoder.is_exact and window.unlevelled is not None:
                encoder.extend(samples, 0)
                encoded[name] = encoder.frames[: n_frames // self._specs[name].stride]
        return self._diariser.speech_of(replace(window, start_s=self._start_s, encoded=encoded))

    def successor(self) -> "StreamBuffer":
        return StreamBuffer(self._diariser, self._source_rate, self._start_s + WINDOW_S)

    def _extend_bands(self, n_frames: int) -> None:
        """The last few were cut short by the end of the audio, so they are made again."""
        first = max(self.n_analysed - _MARGIN_FRAMES, 0)
        start = max(first - _MARGIN_FRAMES, 0)
        piece = self._samples[self._to_samples(start) : self._to_samples(n_frames)]
        if self._source_rate <= vad.SAMPLE_RATE and self._rate % vad.SAMPLE_RATE == 0:
            piece = piece[:: self._rate // vad.SAMPLE_RATE]  # it holds nothing that could alias
        else:
            piece = resample(piece, self._rate, vad.SAMPLE_RATE)
        settings = self._settings
        context_ms = max(settings.context_in_doubt_ms, settings.context_in_speech_ms)
        n_kept = frames_in(context_ms + settings.revised_ms) + self._alignment
        kept = self._bands[-n_kept:][: first - self.n_analysed]
        bands = vad.band_powers(vad.slopes_of(piece))[first - start :]
        self._bands, self.n_analysed = np.concatenate([kept, bands]), n_frames

    def _find_speech(self, first: int) -> Bools:
        """The marks from `first` on. Speech that begins is judged with the longer context."""
        start = max(first - frames_in(self._settings.context_in_speech_ms), 0)
        log_odds = self._log_odds(start)
        if not self._is_speech[start:].any() and log_odds[first - start :].max() > 0:
            earlier = max(first - frames_in(self._settings.context_in_doubt_ms), 0)
            if earlier != start:
                start, log_odds = earlier, self._log_odds(earlier)
        samples = self._samples[self._to_samples(start) : self._to_samples(self.n_analysed)]
        return self._extractor.vad.marks(samples, self._rate, log_odds)[first - start :]

    def _log_odds(self, start: int) -> Floats:
        return self._extractor.vad.score(vad.features_of(self._bands[start - self.n_analysed :]))

    def _to_samples(self, n_frames: int) -> int:
        return n_frames * self._rate // FRAMES_PER_S
