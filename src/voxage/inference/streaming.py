"""A live call: audio arrives in chunks, and an estimate is always at hand."""

import heapq
import threading
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from msgspec import structs

from voxage.audio import Chunk, ChunkDecoder
from voxage.core.arrays import Floats
from voxage.core.errors import UsageError
from voxage.core.parallel import one_blas_thread
from voxage.core.records import Record
from voxage.encoders import NAMES
from voxage.inference.clustering import Embeddings, similarity
from voxage.inference.diarisation import Speech, Steps, Voice
from voxage.inference.estimates import Estimator
from voxage.inference.stream_buffer import StreamBuffer

STREAM_NAME = "<stream>"

DEFAULT_CONFIDENCE = 0.9
_NOBODY = Voice()
_RECENT_RUNS = 20  # more than the latest speech can be in

# Seconds of audio between updates. More speech changes an estimate less, the more it rests on.
_EAGER_S, _STEADY_S = 0.25, 1.0
_STEADY_SPEECH_S = 4.0  # of the talker. The wait begins to grow at half of this.
_LATEST_STEPS = 4  # that are compared with the talker
_UNCLUSTERED_S = 4.0  # the most speech that is given to the talker without clustering


class Stream:
    """A running estimate of whoever is talking on one line. `Model.stream` makes one.

    The audio is cut into the windows that `predict` would cut, and each is scored once when it is
    full. Until then it counts by a running analysis. Its speech is clustered again only when it
    may be someone else's, or when there is a good deal more of it.
    """

    def __init__(
        self,
        estimator: Estimator,
        decoder: ChunkDecoder,
        confidence: float,
        interval_s: float | None,
    ) -> None:
        if not 0.5 < confidence <= 1 or not (interval_s or 0) >= 0:
            raise UsageError(
                "confidence must be above 0.5 and at most 1, and interval_s from 0 up."
            )
        self._estimator, self._diariser, self._decoder = estimator, estimator.diariser, decoder
        self._confidence, self._interval_s = confidence, interval_s
        self._settings = estimator.classifier.settings.stream
        self._buffer = StreamBuffer(estimator.diariser, decoder.sample_rate)
        self._full = _FullWindows(Speech(estimator.diariser))
        self._settling = threading.Lock()
        self._is_finished = False
        self._voices: list[Voice] = []
        self._clustered: _Clustered | None = None
        self._is_steady = False  # whether the latest speech is like the talker's
        self._records: dict[int | None, tuple[Voice, Record]] = {}  # the last of each voice
        self._estimate = self._caller = replace(self._record(None), confident=False)
        self._update_at_s = self._take_at_s = 0.0
        self._schedule()

    @property
    def estimate(self) -> Record:
        """The latest record. Its `confident` says whether its gender is sure enough to act on."""
        return self._estimate

    @property
    def caller(self) -> Record:
        """As `estimate`, but never of a known voice. Until another speaks, it is `no_speech`."""
        return self._caller

    @property
    def records(self) -> list[Record]:
        """A record for each voice so far, in order of first speaking."""
        return [self._record(number) for number in range(len(self._voices))] or [self._record(None)]

    @property
    def confident(self) -> bool:
        return bool(self._estimate.confident)

    @property
    def is_settled(self) -> bool:
        return self._full.waiting is None

    @property
    def wait_s(self) -> float:
        """How much more audio is worth an update: less while the answer is likely to change."""
        speech_s = (self._estimate.speech_s or 0) if self._is_steady else 0
        return min(max(_STEADY_S * (speech_s / _STEADY_SPEECH_S) ** 2, _EAGER_S), _STEADY_S)

    @property
    def bytes_per_s(self) -> int:
        return self._decoder.bytes_per_s

    def feed(self, chunk: Chunk, *, settle: bool = True) -> Record:
        """Add audio, and return the running estimate.

        A full window can take tens of milliseconds to score. With `settle=False` that is left
        for `settle`, which another thread may call at any time.
        """
        if self._is_finished:
            raise UsageError("the stream is finished. Open another with model.stream().")
        self._decoder.add(chunk)
        if (duration_s := self._decoder.duration_s) >= self._take_at_s:
            with one_blas_thread:
                for samples in self._decoder.take():
                    self._add(samples, settle)
                if duration_s >= self._update_at_s:
                    self._update()
            self._schedule()
        return self._estimate

    def settle(self) -> None:
        """Score the full window that is waiting, if there is one."""
        with self._settling:
            if waiting := (full := self._full).waiting:
                final = waiting.final_speech()
                speech = full.speech + final
                speech = structs.replace(speech, voices=tuple(map(_abridged, speech.voices)))
                # All the windows are clustered again each time that their number doubles.
                is_due = len(speech.block).bit_count() <= 1 and final.block
                so_far = speech if is_due else structs.replace(final, voices=full.voices)
                voices = self._diariser.voices_so_far(so_far)
                self._full = _FullWindows(speech, tuple(map(_abridged, voices)))

    @one_blas_thread
    def finish(self) -> Record:
        """End the stream. `records` are then those that `predict` gives for all the audio.

        Returns that of the last talker, but not that of a known voice if there is another.
        """
        if not self._is_finished:
            self._is_finished = True
            for samples in self._decoder.take():
                self._add(samples, settle=True)
            self._add(self._decoder.flush(), settle=True)
            self.settle()
            speech = self._full.speech + self._buffer.final_speech()
            self._voices = self._diariser.named(self._diariser.voices_of(speech))
            caller = self._talker(only_unknown=True)
            self._caller = self._record(caller)
            self._estimate = self._record(self._talker()) if caller is None else self._caller
        return self._estimate

    def _add(self, samples: Floats, settle: bool) -> None:
        while len(samples):
            samples = self._buffer.add(samples)
            if self._buffer.is_full:
                self.settle()
                if not settle:
                    self._buffer.update()
                block = () if settle else self._buffer.speech().block
                self._full = self._full._replace(waiting=self._buffer, waiting_block=block)
                self._buffer = self._buffer.successor()
                if settle:
                    self.settle()

    def _schedule(self) -> None:
        wait_s = self.wait_s if self._interval_s is None else self._interval_s
        self._update_at_s = (self._estimate.duration_s or 0) + wait_s - 1e-3
        self._take_at_s = min(self._update_at_s, self._decoder.duration_s + 2 * _STEADY_S)

    def _update(self) -> None:
        full, clustered = self._full, self._clustered  # another thread may settle meanwhile
        has_changed = self._buffer.update()
        if not clustered or clustered.full is not full or (has_changed and not self._extend()):
            self._cluster(full)
        self._estimate = self._running(self._talker(), self._estimate)
        if self._estimate.known_as:
            self._caller = self._running(self._talker(only_unknown=True), self._caller)
        else:
            self._caller = self._estimate

    def _extend(self) -> bool:
        """Give the speech since the last clustering to the talker, if it is plainly theirs."""
        clustered, talker, diariser = self._clustered, self._estimate.voice, self._diariser
        # The papers' features and a user's speaker encoder need more than a piece of a window.
        adds_up = diariser.classifier.extractor.names <= NAMES and not diariser.speaker_encoder
        if not (adds_up and self._is_steady and clustered and talker is not None):
            return False
        voices = list(clustered.voices)
        if self._buffer.speech_s(clustered.n_frames) > min(voices[talker].speech_s, _UNCLUSTERED_S):
            return False
        for steps in self._buffer.speech(clustered.n_frames).block:
            if not self._is_like(voices, talker, steps.embeddings):
                return False
            voices[talker] += diariser.as_one_voice(steps)
        self._voices = diariser.named(voices)
        return True

    def _cluster(self, full: "_FullWindows") -> None:
        block = full.waiting_block + self._buffer.speech().block
        voices = self._diariser.voices_so_far(Speech(self._diariser, full.voices, block))
        self._clustered = _Clustered(full, self._buffer.n_analysed, voices)
        self._voices = self._diariser.named(voices)
        if block and (talker := self._talker()) is not None:
            steps = Embeddings.join([each.embeddings for each in block])
            self._is_steady = self._is_like(voices, talker, steps)

    def _is_like(self, voices: list[Voice], talker: int, steps: Embeddings) -> bool:
        """Whether the latest steps are like the talker, and more so than like anyone else."""
        latest, settings = steps[-_LATEST_STEPS:], self._diariser.clustering
        latest = latest.pooled(np.zeros(len(latest), int))
        embeddings = Embeddings.join([each.embedding for each in voices if each.embedding])
        scores = similarity(latest, embeddings, settings, doubt=0)[0]
        # A lower bar would delay a change of talker, and a higher one would seldom be met.
        least = (settings.known_threshold + settings.threshold) / 2
        return bool(scores.argmax() == talker and scores[talker] >= least)

    def _running(self, number: int | None, last: Record) -> Record:
        record = self._record(number)
        is_set_aside = number is not None and self._may_be_known(number)
        return replace(record, confident=not is_set_aside and self._is_confident(record, last))

    def _may_be_known(self, number: int) -> bool:
        """Such a voice is set aside, so a program must not act on it.

        A gender is sure sooner than a name is, so a new voice must be clearly unlike the known.
        That caution fades as it speaks, or a caller who resembles one would wait for ever.
        """
        voice = self._voices[number]
        doubt = 1 - voice.speech_s / (2 * self._settings.recent_s)
        return bool(voice.known_as) or (doubt > 0 and self._diariser.may_be_known(voice, doubt))

    def _talker(self, *, only_unknown: bool = False) -> int | None:
        """The voice with most of the latest speech, so that a short "yes" does not take over."""
        voices = dict(enumerate(self._voices))
        if only_unknown:
            voices = {number: x for number, x in voices.items() if not x.known_as}
        if len(voices) < 2:
            return next(iter(voices), None)
        left_s, spoken_s = self._settings.recent_s, dict.fromkeys(voices, 0.0)
        runs = ((run, number) for number, voice in voices.items() for run in voice.turns)
        for run, number in heapq.nlargest(_RECENT_RUNS, runs):
            taken_s = min(run.speech_s, left_s)
            spoken_s[number], left_s = spoken_s[number] + taken_s, left_s - taken_s
        return max(spoken_s, key=lambda number: spoken_s[number])

    def _is_confident(self, record: Record, last: Record) -> bool:
        settings = self._settings
        if not record.gender_probability or (record.speech_s or 0) < settings.confident_speech_s:
            return False
        was_sure = last.confident and (last.voice, last.gender) == (record.voice, record.gender)
        most_doubt = (1 - self._confidence) * (settings.doubt_growth if was_sure else 1)
        return 1 - record.gender_probability <= most_doubt

    def _record(self, number: int | None) -> Record:
        voice = _NOBODY if number is None else self._voices[number]
        duration_s, last = round(self._decoder.duration_s, 3), self._records.get(number)
        if last and last[0] is voice:
            is_current = last[1].duration_s == duration_s
            return last[1] if is_current else replace(last[1], duration_s=duration_s)
        origin = {"source": STREAM_NAME}
        record = self._estimator.record(origin, voice, number=number, duration_s=duration_s)
        self._records[number] = voice, record
        return record


class _FullWindows(NamedTuple):
    """The scored windows, their voices, and one that may be waiting. They change together."""

    speech: Speech
    voices: tuple[Voice, ...] = ()
    waiting: StreamBuffer | None = None
    waiting_block: tuple[Steps, ...] = ()  # its running analysis


class _Clustered(NamedTuple):
    """The voices as of the last clustering: of these windows, and of so much of the next."""

    full: _FullWindows
    n_frames: int
    voices: list[Voice]


def _abridged(voice: Voice) -> Voice:
    """With only its first and its latest turns, so that a long call costs no more than a short."""
    turns = sorted(voice.turns)
    return structs.replace(voice, turns=(*turns[:1], *turns[1:][-_RECENT_RUNS:]))
