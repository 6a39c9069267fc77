"""What a server needs beyond `Model`. It imports asyncio, so `import voxage` leaves it out."""

import asyncio
import io
import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import Any, Literal, NamedTuple, Unpack

from msgspec import structs

from voxage.api.model import EXAMPLE, Model
from voxage.api.voices import (
    Known,
    Voices,
    add_samples,
    make_diariser,
    number_of_voices,
    refuse_voices_with_rttm,
)
from voxage.audio import (
    TELEPHONE_RATE,
    ChunkDecoder,
    ReadKeywords,
    ReadOptions,
    Recording,
    read_options,
)
from voxage.batch.jobs import DiarisedPredictor, Job, Predictor, Result, Segmenter
from voxage.batch.pool import WorkerPool
from voxage.batch.stream_host import HostedStream, StreamHost, StreamState
from voxage.batch.waveforms import WaveformPredictor, WaveformResult
from voxage.core.arrays import Floats
from voxage.core.errors import AudioError, TooLongError, UsageError
from voxage.core.files import PathLike
from voxage.core.parallel import n_cores
from voxage.core.records import Record
from voxage.core.watchdog import DEFAULT_TIMEOUT_S
from voxage.corpus.clips import Clip
from voxage.corpus.inputs import name_of
from voxage.corpus.rttm import Rttm
from voxage.inference.diarisation import Diariser
from voxage.inference.estimates import Estimator
from voxage.inference.streaming import DEFAULT_CONFIDENCE, STREAM_NAME, Stream
from voxage.model.outcomes import Prior

__all__ = [
    "DEFAULT_CONFIDENCE",
    "MOST_SAMPLES",
    "STREAM_NAME",
    "TELEPHONE_RATE",
    "AsyncModel",
    "HostedStream",
    "Known",
    "PathLike",
    "Prior",
    "Result",
    "Stream",
    "StreamHost",
    "StreamState",
    "Task",
    "Voices",
    "WaveformResult",
    "chunk_validator",
    "hosted_stream",
]

# Of what comes with one file.
MOST_SAMPLES = 32
_MOST_SAMPLES_S = 600.0
_LONGEST_NAME = 64
_MOST_RTTM_MB = 5
_MOST_RTTM_SPEAKERS = 256  # each is compared with all the others in every window

_NICENESS = 10  # live calls come first

Task = Literal["predict", "segment", "waveform"]
Samples = Mapping[str, Sequence[io.BytesIO]]

_JOBS: dict[Task, type[Job]] = {
    "predict": Predictor,
    "segment": Segmenter,
    "waveform": WaveformPredictor,
}


class FileKeywords(ReadKeywords, total=False):
    """As for `Model.segment`. `ages` adds `age_probabilities`, by year, to each record.

    `known` and `rttm` take files in memory, and never a path. `known` adds to the model's own.
    """

    prior: Prior
    scheme: str | None
    ages: bool
    voices: Voices
    known: Samples
    rttm: io.BytesIO | None
    options: ReadOptions


class AsyncModel:
    """Analyses strangers' files for an asyncio program, in worker processes at low priority.

    A file that crashes or hangs the decoder gets an `error` record, and costs no other file
    anything. Cancelling a call kills its worker. A file's `name` is never opened: it is given back
    as the records' `source`, and its extension tells Asterisk's headerless formats apart.

    `known` and `speaker_encoder` are as in `Model.predict`. They are read once, now, and hold for
    every file and stream.
    """

    def __init__(
        self,
        model: Model,
        *,
        known: Known | None = None,
        speaker_encoder: PathLike | None = None,
        max_duration_s: float | None = None,
        timeout_s: float = DEFAULT_TIMEOUT_S,
    ) -> None:
        self._diariser = make_diariser(
            model.classifier, known=known, speaker_encoder=speaker_encoder
        )
        self._estimators = _Estimators(self._diariser)
        self._max_duration_s, self._timeout_s = max_duration_s, timeout_s
        # At least two, so that a file which hangs its decoder holds up no other.
        self._threads = ThreadPoolExecutor(max(n_cores(), 2))

    def provenance(
        self, *, prior: Prior = "population", scheme: str | None = None, voices: Voices = "auto"
    ) -> dict[str, Any]:
        """The `model`, `prior`, `scheme` and `diarisation` of records. Wrong ones raise at once."""
        return dict(self._estimators(_Estimation(prior, scheme, voices)).settings)

    async def predict(
        self, file: io.BytesIO, name: str, **keywords: Unpack[FileKeywords]
    ) -> list[Record]:
        """One record for each voice, or with `rttm` for each of its speakers."""
        return (await self.analyse("predict", file, name, **keywords)).records

    async def segment(
        self, file: io.BytesIO, name: str, **keywords: Unpack[FileKeywords]
    ) -> list[Record]:
        """One record for each turn, or with `rttm` for each of its speakers."""
        return (await self.analyse("segment", file, name, **keywords)).records

    async def analyse(
        self,
        task: Task,
        file: io.BytesIO,
        name: str,
        *,
        prior: Prior = "population",
        scheme: str | None = None,
        ages: bool = False,
        voices: Voices = "auto",
        known: Samples | None = None,
        rttm: io.BytesIO | None = None,
        options: ReadOptions | None = None,
        **reading: Unpack[ReadKeywords],
    ) -> Result:
        """A task's records, with the timeline that RTTM and TextGrid files show.

        `waveform` is `predict`, with the turns of `segment` and the peaks of each channel added.
        """
        _check_attachments(known or {}, rttm)
        if rttm:
            refuse_voices_with_rttm(number_of_voices(voices))
        job = _RequestJob(self._estimators.default)
        with _Request(file.getvalue()) as request, WorkerPool(job, self._timeout_s) as pool:
            request.name, request.task, request.max_duration_s = name, task, self._max_duration_s
            request.estimation = _Estimation(prior, scheme, voices, ages)
            request.known, request.rttm = known or {}, rttm
            clip = Clip(request, name=name, options=read_options(options, reading))
            return await asyncio.wrap_future(self._threads.submit(pool.run, clip))

    def stream(self, sample_rate: int, **options: Any) -> Stream:
        """As `Model.stream`, but no sample is read again, and every `feed` gives a new estimate.

        It also takes `ages`, as `predict` does.
        """
        return _open_stream(self._diariser, sample_rate=sample_rate, **options)

    def stream_host(self) -> StreamHost:
        """A process for the streams that `hosted_stream` opens."""
        return StreamHost(self._diariser)


def hosted_stream(host: StreamHost, sample_rate: int, **options: Any) -> HostedStream:
    """As `AsyncModel.stream`, in the host's process."""
    return HostedStream(host, partial(_open_stream, sample_rate=sample_rate, **options))


def _open_stream(
    diariser: Diariser,
    *,
    sample_rate: int,
    encoding: str = "s16le",
    prior: Prior = "population",
    scheme: str | None = None,
    voices: Voices = "auto",
    confidence: float = DEFAULT_CONFIDENCE,
    ages: bool = False,
) -> Stream:
    estimator = _Estimation(prior, scheme, voices, ages).estimator(diariser)
    decoder = ChunkDecoder(sample_rate, encoding, estimator.classifier.extractor.sample_rate)
    return Stream(estimator, decoder, confidence, interval_s=0)


def example_call() -> bytes:
    """The example voice, as 16-bit samples at `TELEPHONE_RATE`."""
    speech = next(Recording(EXAMPLE).windows(TELEPHONE_RATE, 20))
    return bytes((32767 * speech.clip(-1, 1)).astype("<i2").tobytes())


def chunk_validator(sample_rate: int, encoding: str) -> Callable[[bytes], object]:
    """A function that raises what `Stream.feed` would, for a program that queues chunks first.

    Give it every chunk, in order. Only floats can be wrong, so other encodings cost nothing.
    """
    return ChunkDecoder(sample_rate, encoding, sample_rate).decode if encoding == "f32le" else len


class _Estimation(NamedTuple):
    """What one client may choose of how its records are made."""

    prior: Prior = "population"
    scheme: str | None = None
    voices: Voices = "auto"
    ages: bool = False

    def estimator(self, diariser: Diariser) -> Estimator:
        diariser = structs.replace(diariser, n_voices=number_of_voices(self.voices))
        return Estimator(diariser, self.prior, self.scheme, with_ages=self.ages)


class _Estimators:
    """It keeps the latest estimator, since most requests choose what the last one did."""

    def __init__(self, diariser: Diariser) -> None:
        self._diariser, self.default = diariser, _Estimation().estimator(diariser)
        self._latest = _Estimation(), self.default

    def __call__(self, estimation: _Estimation) -> Estimator:
        chosen, estimator = self._latest
        if chosen != estimation:
            estimator = estimation.estimator(self._diariser)
            self._latest = deepcopy(estimation), estimator  # a prior may be the caller's own dict
        return estimator


class _Request(io.BytesIO):
    """A file, and what is asked of it. They travel together, so a worker gets the model once."""

    name: str
    task: Task
    estimation: _Estimation
    known: Samples
    rttm: io.BytesIO | None
    max_duration_s: float | None


class _RequestJob(Job):
    @cached_property
    def _estimators(self) -> _Estimators:
        return _Estimators(self.estimator.diariser)

    def _work(self, clip: Clip, recording: Recording) -> Result:
        request = clip.source
        assert isinstance(request, _Request)
        if hasattr(os, "nice"):
            os.nice(max(_NICENESS - os.nice(0), 0))
        limit_s = request.max_duration_s
        if limit_s is not None:
            recording = _LimitedRecording(request, clip.options, limit_s)
        if request.rttm:
            clip = _with_turns(clip, request.rttm)
        samples_s = min(limit_s or math.inf, _MOST_SAMPLES_S)
        diariser = add_samples(self.estimator.diariser, request.known, clip.options, samples_s)
        job = DiarisedPredictor if request.rttm else _JOBS[request.task]
        estimation = request.estimation
        estimator = (
            estimation.estimator(diariser) if request.known else self._estimators(estimation)
        )
        return job(estimator).run_on(clip, recording)


class _LimitedRecording(Recording):
    """It is refused after its first window if it is too long. Most files end within that."""

    def __init__(self, request: _Request, options: ReadOptions, limit_s: float) -> None:
        super().__init__(request, options)
        self._request, self._limit_s = request, limit_s

    def windows(self, sample_rate: int, window_s: float) -> Iterator[Floats]:
        n_doubtful = int(min(window_s, self._limit_s) * sample_rate)
        for i, window in enumerate(super().windows(sample_rate, window_s)):
            if i == 0 and len(window) >= n_doubtful and self._goes_on():
                raise TooLongError(
                    f"{self._request.name}: it is longer than the limit of {self._limit_s:g} s. "
                    "Choose a part with start and end."
                )
            yield window

    def _goes_on(self) -> bool:
        """Whether there is audio past the limit. A header can lie, and most formats can seek."""
        options, end_s = self.options, (self.options.start_s or 0) + self._limit_s
        if options.end_s is not None and options.end_s <= end_s:
            return False
        file = _Request(self._request.getvalue())  # with a position of its own
        file.name = self._request.name
        beyond = Recording(file, replace(options, start_s=end_s, end_s=end_s + 0.1))
        with suppress(AudioError):
            list(beyond.windows(TELEPHONE_RATE, 1))
        return beyond.duration_s > 0


def _check_attachments(known: Samples, rttm: io.BytesIO | None) -> None:
    if not all(isinstance(each, list | tuple) for each in known.values()):
        raise UsageError("known= takes a list of io.BytesIO for each name.")
    samples = list(chain.from_iterable(known.values()))
    if not all(isinstance(each, io.BytesIO) for each in [*samples, *filter(None, [rttm])]):
        raise UsageError("samples and an RTTM file must be io.BytesIO. No path is opened here.")
    if len(samples) > MOST_SAMPLES:
        raise UsageError(f"there are {len(samples)} samples, and the limit is {MOST_SAMPLES}.")
    if not all(len(name) <= _LONGEST_NAME and name.isprintable() for name in known):
        raise UsageError(f"a known voice's name is up to {_LONGEST_NAME} printable characters.")
    if rttm and len(rttm.getvalue()) > _MOST_RTTM_MB * 1e6:
        raise TooLongError(f"the RTTM file is over the limit of {_MOST_RTTM_MB} MB.")


def _with_turns(clip: Clip, rttm: io.BytesIO) -> Clip:
    [clip] = Rttm(Path(name_of(rttm)), rttm.getvalue()).attach([clip])
    if (n_speakers := len({turn.speaker for turn in clip.turns})) > _MOST_RTTM_SPEAKERS:
        raise UsageError(
            f"the RTTM file has {n_speakers} speakers, and the limit is {_MOST_RTTM_SPEAKERS}."
        )
    return clip
