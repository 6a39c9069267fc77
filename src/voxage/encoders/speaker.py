"""A user's own speaker encoder: an ONNX file as WeSpeaker or 3D-Speaker exports it.

Both take Kaldi's log mel filterbank less its mean over time, of shape (batch, frames, bands), and
give one embedding for each item. They differ in the window and in the scale of the samples.
"""

import hashlib
import os
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from msgspec import Struct

from voxage.audio.frames import frame_signal, frames_in
from voxage.core.arrays import Bools, Floats, Ints
from voxage.core.errors import ModelError
from voxage.core.parallel import stop_if_abandoned
from voxage.features.onnx_session import open_session
from voxage.features.spectrum import power_spectrum
from voxage.features.windows import Window

# The embeddings of one window's stretches, by the frames that they hold.
StretchCache: TypeAlias = dict[bytes, Floats]

FRAME_S = 0.025
_STRETCH_FRAMES = frames_in(1500)
_HOP_FRAMES = frames_in(500)
_PAUSE_FRAMES = frames_in(250)  # no stretch crosses a longer pause, where the speaker may change
_BATCH_SIZE = 8  # more is no faster on one thread
_LARGEST_BYTES = 2**31  # of any ONNX file
_SAMPLE_RATES = ("16000", "8000")
_BANDS = range(20, 129)
# A wideband encoder takes a telephone line for part of the voice, so any two callers are about
# this alike. Other audio gets the same from one more column, so that one threshold suits both.
_LINE_COSINE = 0.25
_ABOVE_LINE_HZ = 4250
_ABOVE_LINE_DB = (-58, -46)  # of all the power: calls have less, and wideband speech has more


class Convention(Struct, frozen=True):
    """How a toolkit calls Kaldi's filterbank, where it leaves the defaults."""

    window_type: str
    full_scale: float


# By the `framework` in the metadata, which sherpa-onnx's exports have.
CONVENTIONS = {"wespeaker": Convention("hamming", 2**15), "3d-speaker": Convention("povey", 1)}
# The toolkits' own exports have no metadata, and are known by their input and output.
_FRAMEWORKS = {("feats", "embs"): "wespeaker", ("feature", "embedding"): "3d-speaker"}


class SpeakerEncoder:
    """Gives each step of speech the embedding of the 1.5 s around it. Threads may share it.

    Raises `ModelError` if the graph is not such an encoder.

    Attributes
    ----------
    path
        Where the graph was read from.
    checksum
        The SHA-256 of the graph.
    """

    def __init__(self, graph: bytes, path: Path) -> None:
        self.graph, self.path = graph, path
        self.checksum = hashlib.sha256(graph).hexdigest()
        try:
            self._session = open_session(graph)
        except Exception as error:  # ONNX Runtime's errors have no base class of their own
            raise self._refusal("it is not a whole ONNX model, with its weights inside") from error
        inputs, outputs = self._session.get_inputs(), self._session.get_outputs()
        if len(inputs) != 1 or len(outputs) != 1:
            raise self._refusal(
                f"it takes {[x.name for x in inputs]} and gives {[x.name for x in outputs]}, "
                "where one input and one output are needed"
            )
        self._input, shape = inputs[0].name, inputs[0].shape
        if len(shape) != 3 or shape[2] not in _BANDS:
            raise self._refusal(f"its input has the shape {shape}, not [batch, frames, 80]")
        self._batch_size, self._n_bands = 1 if shape[0] == 1 else _BATCH_SIZE, shape[2]
        metadata = self._session.get_modelmeta().custom_metadata_map
        framework = metadata.get("framework") or _FRAMEWORKS.get((self._input, outputs[0].name))
        if framework not in CONVENTIONS:
            raise self._refusal(
                f"its metadata says that it is from {framework!r}"
                if framework
                else f"neither toolkit names its input {self._input!r} and its output "
                f"{outputs[0].name!r}, and its metadata has no `framework` to say which it is from"
            )
        if (rate := metadata.get("sample_rate", _SAMPLE_RATES[0])) not in _SAMPLE_RATES:
            raise self._refusal(f"its `sample_rate` is {rate!r}, not {' or '.join(_SAMPLE_RATES)}")
        self._convention, self._sample_rate = CONVENTIONS[framework], int(rate)
        self._probe()

    @staticmethod
    def read(path: str | os.PathLike[str]) -> "SpeakerEncoder":
        """A file that was read lately, and has not changed, is not opened again."""
        file = Path(path).absolute()
        try:
            if not file.is_file() or file.stat().st_size > _LARGEST_BYTES:
                found = "is not an ONNX file of up to 2 GiB" if file.exists() else "does not exist"
                raise ModelError(f"the speaker encoder {file} {found}.")
            state = file.stat()
            return _opened(file, (state.st_ino, state.st_size, state.st_ctime_ns))
        except OSError as error:
            raise ModelError(
                f"the speaker encoder {file} cannot be read: {error.strerror}."
            ) from error

    def __reduce__(self) -> tuple[Any, ...]:
        return SpeakerEncoder, (self.graph, self.path)

    def embed_steps(self, window: Window, steps: Ints, cache: StretchCache | None = None) -> Floats:
        """A unit vector for each step of speech, whose starts and ends have shape (n_steps, 2).

        While a window grows, give the same `cache` each time, and only what is new is embedded.
        """
        cache = {} if cache is None else cache
        stretches = _stretches_around(window.is_speech, steps.sum(axis=1) // 2)
        new = list({key: x for x in stretches if (key := x.tobytes()) not in cache}.items())
        samples = window.at_rate(self._sample_rate).samples
        frames = frame_signal(samples, self._sample_rate, FRAME_S)
        for first in range(0, len(new), self._batch_size):
            stop_if_abandoned()
            batch = dict(new[first : first + self._batch_size])
            # A short stretch is repeated, so that all have one length.
            framed = [frames[np.resize(each, _STRETCH_FRAMES)] for each in batch.values()]
            cache.update(zip(batch, self._embed(framed), strict=True))
        return np.stack([cache[each.tobytes()] for each in stretches])

    def embed_window(self, window: Window) -> Floats:
        """The mean unit embedding of a window's speech, taken as one voice, 1.5 s at a time."""
        samples, spoken = (
            window.at_rate(self._sample_rate).samples,
            np.flatnonzero(window.is_speech),
        )
        frames = frame_signal(samples, self._sample_rate, FRAME_S)
        n_stretches = -(-len(spoken) // _STRETCH_FRAMES)
        starts = np.linspace(0, max(len(spoken) - _STRETCH_FRAMES, 0), n_stretches).astype(int)
        vectors = []
        for first in range(0, n_stretches, self._batch_size):
            stop_if_abandoned()
            batch = starts[first : first + self._batch_size]
            vectors.append(
                self._units([frames[np.resize(spoken[x:], _STRETCH_FRAMES)] for x in batch])
            )
        mean: Floats = np.vstack(vectors).mean(axis=0)
        return mean

    def _units(self, stretches: list[Floats]) -> Floats:
        vectors = self._run(np.stack([self._features(frames) for frames in stretches]))
        units: Floats = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-18)
        return units

    def _embed(self, stretches: list[Floats]) -> Floats:
        vectors = self._units(stretches)
        shared = _LINE_COSINE * np.array([self._fullness(x) for x in stretches], np.float32)
        return np.column_stack([vectors * np.sqrt(1 - shared)[:, None], np.sqrt(shared)])

    def _fullness(self, frames: Floats) -> float:
        """1 for audio that fills the encoder's band, and 0 for audio that has been on a line."""
        if self._sample_rate < 2 * _ABOVE_LINE_HZ:
            return 1
        length = frames.shape[1]
        # Hamming's window would leak more than this into an empty band.
        power = power_spectrum(frames[::3], length, np.hanning(length)).sum(axis=0, dtype=float)
        share = power[round(_ABOVE_LINE_HZ * FRAME_S) :].sum() / (power.sum() or 1)
        return float(np.interp(10 * np.log10(share + 1e-12), _ABOVE_LINE_DB, [0, 1]))

    def _features(self, frames: Floats) -> Floats:
        """Levelled, since gain would otherwise decide which bands fall below Kaldi's floor."""
        levelled = frames / (np.abs(frames).max() or 1)
        bands = kaldi_fbank(levelled, self._sample_rate, self._n_bands, self._convention)
        normalised: Floats = bands - bands.mean(axis=0)
        return normalised

    def _run(self, features: Floats) -> Floats:
        vectors = np.asarray(self._session.run(None, {self._input: features})[0], np.float32)
        # An encoder may divide by the variance of a steady sound, which says nothing of its voice.
        return np.where(np.isfinite(vectors).all(axis=-1, keepdims=True), vectors, 0)

    def _probe(self) -> None:
        shape = min(self._batch_size, 2), _STRETCH_FRAMES, self._n_bands
        try:
            vectors = self._run(np.random.default_rng(0).standard_normal(shape, np.float32))
        except Exception as error:
            raise self._refusal(f"it does not run on float32 of shape {list(shape)}") from error
        if vectors.ndim != 2 or len(vectors) != shape[0] or vectors.shape[1] < 2:
            raise self._refusal(
                f"it gives the shape {list(vectors.shape)} for {list(shape)}, not [batch, width]"
            )
        self.width: int = vectors.shape[1]
        if not vectors.any(axis=1).all():
            raise self._refusal("its embeddings are zero or not finite")

    def _refusal(self, reason: str) -> ModelError:
        return ModelError(
            f"{self.path} is not a WeSpeaker or 3D-Speaker speaker encoder: {reason}."
        )


@lru_cache(2)
def _opened(file: Path, _version: object) -> SpeakerEncoder:
    return SpeakerEncoder(file.read_bytes(), file)


def kaldi_fbank(frames: Floats, sample_rate: int, n_bands: int, convention: Convention) -> Floats:
    """Kaldi's `compute-fbank-feats` with no dither, of shape (n_frames, n_bands).

    `frames` are `FRAME_S` long, with a full scale of 1.
    """
    length = frames.shape[1]
    n_fft = 1 << (length - 1).bit_length()
    centred = frames - frames.mean(axis=1, keepdims=True)
    emphasised = centred - 0.97 * np.column_stack([centred[:, 0], centred[:, :-1]])
    window = np.hanning(length) ** 0.85 if convention.window_type == "povey" else np.hamming(length)
    power = power_spectrum(emphasised, n_fft, window * convention.full_scale * n_fft)
    energies = power @ _kaldi_filters(sample_rate, n_fft, n_bands)
    logs: Floats = np.log(np.maximum(energies, np.finfo(np.float32).eps))
    return logs


@cache
def _kaldi_filters(sample_rate: int, n_fft: int, n_bands: int) -> Floats:
    """From 20 Hz up. Unlike those of `mel_filters`, their sides are straight in mels, not hertz."""
    bins = np.log1p(np.fft.rfftfreq(n_fft, 1 / sample_rate) / 700)
    edges, spacing = np.linspace(np.log1p(20 / 700), bins[-1], n_bands + 2, retstep=True)
    triangles: Floats = 1 - np.abs(bins[:, None] - edges[1:-1]) / spacing
    return triangles.clip(0).astype(np.float32)


def _stretches_around(is_speech: Bools, centres: Ints) -> list[Ints]:
    """For each of some frames of speech, the frames of the stretch that is best centred on it.

    Stretches slide from the last long pause, so more speech changes only the latest of them.
    """
    spoken = np.flatnonzero(is_speech)
    bounds = np.r_[0, np.flatnonzero(np.diff(spoken) > _PAUSE_FRAMES + 1) + 1, len(spoken)]
    places = np.searchsorted(spoken, centres)
    runs = np.searchsorted(bounds, places, side="right")
    firsts, ends = bounds[runs - 1], bounds[runs]
    n_hops = (places - firsts - (_STRETCH_FRAMES - _HOP_FRAMES) // 2) // _HOP_FRAMES
    starts = np.minimum(firsts + n_hops * _HOP_FRAMES, ends - _STRETCH_FRAMES).clip(firsts)
    return [spoken[start:end][:_STRETCH_FRAMES] for start, end in zip(starts, ends, strict=True)]
