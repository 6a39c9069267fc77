"""The object that `load` and `train` return."""

import io
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal, Unpack, cast

import msgspec
import numpy as np

from voxage.api.voices import Known, Voices, make_diariser, refuse_voices_with_rttm
from voxage.audio import ChunkDecoder, ReadKeywords, ReadOptions, read_options
from voxage.batch.batch import Batch
from voxage.batch.jobs import DiarisedPredictor, Job, Predictor, Segmenter, SpeakerPredictor
from voxage.core.errors import UsageError
from voxage.core.files import PathLike
from voxage.core.records import Record
from voxage.core.watchdog import DEFAULT_TIMEOUT_S
from voxage.corpus import is_corpus
from voxage.corpus.inputs import ClipLister, Input, snapshot
from voxage.corpus.rttm import Rttm
from voxage.features.onnx_session import Device, check_device
from voxage.inference.estimates import Estimator
from voxage.inference.streaming import DEFAULT_CONFIDENCE, Stream
from voxage.model.classifier import Classifier
from voxage.model.outcomes import Prior
from voxage.model.storage import FORMAT_VERSION, load_classifier, model_path, save_classifier

EXAMPLE = Path(__file__).parent.with_name("example.flac")  # a synthetic man's voice


class Model:
    """A trained model. `load` and `train` make one, and threads may share it."""

    def __init__(self, classifier: Classifier, path: Path | None = None) -> None:
        self.classifier, self._path = classifier, path

    def __repr__(self) -> str:
        return f"<voxage.Model of {', '.join(self.classifier.subsystem_names)}>"

    def predict(
        self,
        source: Input,
        *,
        prior: Prior = "population",
        scheme: str | None = None,
        voices: Voices = "auto",
        known: Known | None = None,
        speaker_encoder: PathLike | None = None,
        by: Literal["speaker"] | None = None,
        keep: Sequence[str] = (),
        options: ReadOptions | None = None,
        timeout_s: float = DEFAULT_TIMEOUT_S,
        ray: str | None = None,
        **reading: Unpack[ReadKeywords],
    ) -> list[Record]:
        """One record for each voice. Audio that cannot be read gives an `error` record.

        Parameters
        ----------
        source
            A file, folder, pattern, corpus or shard by name; a file's bytes; a binary file object;
            or an array of shape (n_samples,), (n_samples, n_channels) or (n_channels, n_samples).
        prior
            `population` expects mostly adults; `balanced` weighs the classes equally. Or give
            your own shares, by class or by age group.
        scheme
            Which ages are in each group, if not as in training. The model must know ages.
        voices
            How many people speak in each recording, or `auto` to count them. 1 never splits.
        known
            Names, each with samples of its voice or voices: one source, or a list of them. A voice
            that matches gets the name as its `known_as`.
        speaker_encoder
            An ONNX file from WeSpeaker or 3D-Speaker, to tell voices apart in place of the model.
        by
            With `speaker`, one record for each speaker of a corpus, from all their clips.
        keep
            Columns of a corpus for its records to carry.
        timeout_s
            A file that gives no audio for this long gets an `error` record.
        ray
            The address of a Ray cluster to work on.
        sample_rate, encoding, channels
            Describe audio that has no header. An array needs only `sample_rate`.
        track, channel, start, end
            Select part of the audio: an audio track and a channel from 0, and times in seconds.
        options
            Those seven as one value. A keyword takes the place of its field.
        """
        lister = _lister(options, reading, keep)
        estimator = self._estimator(prior, scheme, voices, known, speaker_encoder, lister.options)
        job = _predictor(estimator, by)
        return list(self._batch(job, [source], lister, None, timeout_s, ray))

    def segment(
        self,
        source: Input,
        *,
        prior: Prior = "population",
        scheme: str | None = None,
        voices: Voices = "auto",
        known: Known | None = None,
        speaker_encoder: PathLike | None = None,
        rttm: PathLike | None = None,
        keep: Sequence[str] = (),
        options: ReadOptions | None = None,
        timeout_s: float = DEFAULT_TIMEOUT_S,
        ray: str | None = None,
        **reading: Unpack[ReadKeywords],
    ) -> list[Record]:
        """One record for each turn, in order of time, with its `voice`, `start_s` and `end_s`.

        With `rttm`, a diariser's file, there is one record for each of its speakers instead. The
        other arguments are those of `predict`.
        """
        lister = _lister(options, reading, keep)
        estimator = self._estimator(prior, scheme, voices, known, speaker_encoder, lister.options)
        job = _segmenter(estimator, rttm)
        return list(self._batch(job, [source], lister, rttm, timeout_s, ray))

    def predict_many(
        self,
        sources: Iterable[Input],
        *,
        prior: Prior = "population",
        scheme: str | None = None,
        voices: Voices = "auto",
        known: Known | None = None,
        speaker_encoder: PathLike | None = None,
        by: Literal["speaker"] | None = None,
        keep: Sequence[str] = (),
        options: ReadOptions | None = None,
        timeout_s: float = DEFAULT_TIMEOUT_S,
        ray: str | None = None,
        **reading: Unpack[ReadKeywords],
    ) -> Batch:
        """As `predict`, for many sources. Iterate over the records, or `save` them to a file.

        A few sources are taken ahead, so arrays and file objects are copied as they are taken.
        """
        lister = _lister(options, reading, keep)
        estimator = self._estimator(prior, scheme, voices, known, speaker_encoder, lister.options)
        job = _predictor(estimator, by)
        return self._batch(job, _snapshots(sources), lister, None, timeout_s, ray)

    def segment_many(
        self,
        sources: Iterable[Input],
        *,
        prior: Prior = "population",
        scheme: str | None = None,
        voices: Voices = "auto",
        known: Known | None = None,
        speaker_encoder: PathLike | None = None,
        rttm: PathLike | None = None,
        keep: Sequence[str] = (),
        options: ReadOptions | None = None,
        timeout_s: float = DEFAULT_TIMEOUT_S,
        ray: str | None = None,
        **reading: Unpack[ReadKeywords],
    ) -> Batch:
        """As `segment`, for many sources, which are taken as `predict_many` takes them."""
        lister = _lister(options, reading, keep)
        estimator = self._estimator(prior, scheme, voices, known, speaker_encoder, lister.options)
        job = _segmenter(estimator, rttm)
        return self._batch(job, _snapshots(sources), lister, rttm, timeout_s, ray)

    def embed(
        self,
        source: Input,
        *,
        voices: Voices = "auto",
        known: Known | None = None,
        by: Literal["speaker"] | None = None,
        keep: Sequence[str] = (),
        options: ReadOptions | None = None,
        timeout_s: float = DEFAULT_TIMEOUT_S,
        ray: str | None = None,
        **reading: Unpack[ReadKeywords],
    ) -> list[Record]:
        """The records of `predict`, with each voice's `embedding` if their status is `ok`.

        It is the mean of the network's speaker embedding over the voice's speech, at unit length.
        """
        lister = _lister(options, reading, keep)
        job = self._embedder(voices, known, by, lister.options)
        return list(self._batch(job, [source], lister, None, timeout_s, ray))

    def embed_many(
        self,
        sources: Iterable[Input],
        *,
        voices: Voices = "auto",
        known: Known | None = None,
        by: Literal["speaker"] | None = None,
        keep: Sequence[str] = (),
        options: ReadOptions | None = None,
        timeout_s: float = DEFAULT_TIMEOUT_S,
        ray: str | None = None,
        **reading: Unpack[ReadKeywords],
    ) -> Batch:
        """As `embed`, for many sources, which are taken as `predict_many` takes them."""
        lister = _lister(options, reading, keep)
        job = self._embedder(voices, known, by, lister.options)
        return self._batch(job, _snapshots(sources), lister, None, timeout_s, ray)

    def stream(
        self,
        sample_rate: int,
        *,
        encoding: str = "s16le",
        prior: Prior = "population",
        scheme: str | None = None,
        voices: Voices = "auto",
        known: Known | None = None,
        speaker_encoder: PathLike | None = None,
        confidence: float = DEFAULT_CONFIDENCE,
        interval_s: float | None = None,
        ages: bool = False,
    ) -> Stream:
        """Open a stream, which keeps a running estimate of whoever is talking.

        `prior`, `scheme`, `voices`, `known` and `speaker_encoder` are as in `predict`.

        Parameters
        ----------
        encoding
            Of chunks that are bytes, or G.711 codes in a `uint8` array.
        confidence
            The probability that a gender must have for the estimate to be `confident`.
        interval_s
            How much new audio brings a new estimate. By default it is `Stream.wait_s`.
        ages
            Add `age_probabilities`, by year, to each record's `columns`, if the model knows ages.
        """
        decoder = ChunkDecoder(sample_rate, encoding, self.classifier.extractor.sample_rate)
        options = ReadOptions(sample_rate, encoding)
        estimator = self._estimator(
            prior, scheme, voices, known, speaker_encoder, options, with_ages=ages
        )
        return Stream(estimator, decoder, confidence, interval_s)

    def save(self, path: PathLike) -> None:
        """Write the model to one file, whole or not at all."""
        save_classifier(self.classifier, Path(path))

    def info(self) -> dict[str, Any]:
        """The model's classes, recipe, fusion weights and origin, as plain data."""
        shares = self.classifier.fusion.shares.round(3).tolist()
        return {
            "format_version": FORMAT_VERSION,
            "model": self.classifier.fingerprint,
            "scheme": self.classifier.recipe.scheme,
            "sample_rate": self.classifier.extractor.sample_rate,
            "subsystems": dict(zip(self.classifier.subsystem_names, shares, strict=True)),
            **msgspec.to_builtins(self.classifier.description),
            "classes": self.classifier.outcomes.classes,
            "learned_classes": self.classifier.learned.classes,
        }

    def files(self) -> list[Path]:
        """The file that it was loaded from, if any."""
        return [self._path] if self._path else []

    def _estimator(
        self,
        prior: Prior,
        scheme: str | None,
        voices: Voices,
        known: Known | None,
        speaker_encoder: PathLike | None,
        options: ReadOptions,
        *,
        with_ages: bool = False,
    ) -> Estimator:
        diariser = make_diariser(self.classifier, voices, known, options, speaker_encoder)
        return Estimator(diariser, prior, scheme, with_ages=with_ages)

    def _embedder(
        self, voices: Voices, known: Known | None, by: str | None, options: ReadOptions
    ) -> Job:
        diariser = make_diariser(self.classifier, voices, known, options, None)
        return _predictor(Estimator(diariser, "population", None, with_embedding=True), by)

    def _batch(
        self,
        job: Job,
        sources: Iterable[Input],
        lister: ClipLister,
        rttm: PathLike | None,
        timeout_s: float,
        ray: str | None,
    ) -> Batch:
        turns = None if rttm is None else Rttm(Path(rttm))
        encoder = job.estimator.diariser.speaker_encoder
        files = self.files() + ([encoder.path] if encoder else [])
        return Batch(
            job, sources, lister, rttm=turns, model_files=files, timeout_s=timeout_s, ray=ray
        )


def load(path: PathLike | None = None, *, device: Device = "cpu") -> Model:
    """The embedded model, the one named `"large"`, or the one saved at `path`.

    With the `device` `cuda`, its encoders run on an NVIDIA GPU, or it raises `UsageError`.
    """
    check_device(device)
    file = model_path(path)
    classifier = load_classifier(file)
    if device != "cpu":
        parts = classifier.description, classifier.arrays, classifier.graphs
        classifier = Classifier(*parts, device)
        classifier.extractor.open()
    return Model(classifier, file.absolute())


def _predictor(estimator: Estimator, by: str | None) -> Job:
    if by not in (None, "speaker"):
        raise UsageError(f"records can be pooled only by 'speaker', not by {by!r}.")
    return (SpeakerPredictor if by else Predictor)(estimator)


def _segmenter(estimator: Estimator, rttm: PathLike | None) -> Job:
    if rttm is None:
        return Segmenter(estimator)
    refuse_voices_with_rttm(estimator.diariser.n_voices)
    return DiarisedPredictor(estimator)


def _lister(options: ReadOptions | None, reading: ReadKeywords, keep: Sequence[str]) -> ClipLister:
    return ClipLister(read_options(options, reading), [keep] if isinstance(keep, str) else keep)


def _snapshots(sources: Iterable[Input]) -> Iterable[Input]:
    if isinstance(sources, str | bytes | os.PathLike | np.ndarray | io.IOBase):
        raise UsageError("this takes a list of sources. For one source, use predict or segment.")
    if is_corpus(sources):
        return [cast(Input, sources)]
    if isinstance(sources, list | tuple) and all(isinstance(x, str | os.PathLike) for x in sources):
        return list(sources)  # a batch takes those that are at hand in groups
    return map(snapshot, sources)
