"""An encoder is an ONNX graph from audio to frames, and a spec of how to run and read it."""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from typing import Literal

import numpy as np
from msgspec import UNSET, Struct, UnsetType

from voxage.audio.frames import FRAMES_PER_S, count_frames, fill_up, frames_in
from voxage.core.arrays import Bools, Floats, NamedArrays
from voxage.core.errors import ModelError, UsageError
from voxage.core.parallel import fork_safe_lock
from voxage.core.settings import Milliseconds, Settings
from voxage.encoders.batching import BatchingNetwork
from voxage.encoders.checkpoint import Checkpoint, load_weights
from voxage.features.onnx_session import Device, Network, OnnxNetwork

SAMPLE_RATE = 16000
_PROBE_S = 0.14  # seven hops of 20 ms, which no stride divides
_opening = fork_safe_lock()


class FrontEnd(Struct, frozen=True):
    """How a graph is fed. A module of this package adds one by defining `FRONT_END`.

    Attributes
    ----------
    encode
        Runs the graph on mono samples, and returns one row for every whole hop.
    hops_ms
        The values of `EncoderSpec.hop_ms` that it supports.
    inputs_per_s
        The rows or the samples that it gives the graph.
    """

    encode: Callable[[Network, Floats, "EncoderSpec"], Floats]
    hops_ms: tuple[int, ...]
    inputs_per_s: int = FRAMES_PER_S


@cache
def front_ends() -> dict[str, FrontEnd]:
    """Every front end, under the name of its module."""
    names = (module.name for module in iter_modules([str(Path(__file__).parent)]))
    modules = {name: import_module(f"{__package__}.{name}") for name in names}
    return {name: each.FRONT_END for name, each in modules.items() if hasattr(each, "FRONT_END")}


class EncoderSpec(Settings, frozen=True, kw_only=True):
    """All that voxage needs to know of an encoder's graph.

    Attributes
    ----------
    front_end
        One of `front_ends()`. `log_mel` gives the graph 80 bands every 10 ms, `spectrogram` a
        power spectrum every 10 ms, and `wav2vec2` standardised samples.
    columns
        The start and the exclusive end of each named range of a frame. In a model, `evidence`
        comes first, and holds the weights of `ages.curves`.
    context_before_ms, context_after_ms
        The audio that a stream gives the encoder on each side of a frame. A graph that has state
        needs only its front end's context before. The state that it gives must be that of
        `context_after_ms` before the end of its input.
    hop_ms
        From one output frame to the next.
    alignment_ms
        A piece of audio gives the frames that the whole gives only if it starts on a multiple of
        this. It is longer than the hop if the network has a longer stride inside.
    speech_margin_ms
        If set, only the speech of a recording is encoded, with this much on each side of it.
    checkpoint
        Published weights that the graph names, but does not hold.
    """

    front_end: str
    columns: dict[str, tuple[int, int]]
    context_before_ms: Milliseconds
    context_after_ms: Milliseconds
    sample_rate: Literal[16000] = 16000
    hop_ms: Literal[20, 40] = 20
    alignment_ms: Milliseconds = 20
    speech_margin_ms: Milliseconds | UnsetType = UNSET
    checkpoint: Checkpoint | None = None

    def __post_init__(self) -> None:
        if not self.columns or not all(0 <= start < end for start, end in self.columns.values()):
            raise ValueError("an encoder's `columns` must be ranges such as [0, 12]")
        if not self.alignment_ms or self.alignment_ms % self.hop_ms:
            raise ValueError("an encoder's `alignment_ms` must be a multiple of its `hop_ms`")
        if self.front_end not in front_ends():
            raise ValueError(f"an encoder's `front_end` must be one of {', '.join(front_ends())}")
        if self.hop_ms not in (hops_ms := front_ends()[self.front_end].hops_ms):
            raise ValueError(f"{self.front_end} has a `hop_ms` of {' or '.join(map(str, hops_ms))}")

    @property
    def width(self) -> int:
        return max(end for _, end in self.columns.values())

    @property
    def stride(self) -> int:
        """The number of 10 ms frames in one of the encoder's."""
        return frames_in(self.hop_ms)

    def select(self, name: str, frames: Floats) -> Floats:
        """One named range of columns, of one frame or of many."""
        return frames[..., slice(*self.columns[name])]

    def speech_weights(self, is_speech: Bools) -> Floats:
        """How many of the 10 ms frames in each of the encoder's frames are speech."""
        whole = is_speech[: len(is_speech) // self.stride * self.stride]
        weights: Floats = whole.reshape(-1, self.stride).sum(1, dtype=np.float32)
        return weights

    def mean_frame(self, frames: Floats, is_speech: Bools) -> Floats:
        """The mean over the speech, which has one mark for every 10 ms. Means of parts add up."""
        weights = self.speech_weights(is_speech)
        return weights @ frames / float(weights.sum())


def encode_rows(network: Network, rows: Floats, spec: EncoderSpec) -> Floats:
    """From a row every 10 ms. They are filled up to the alignment, and extra frames are dropped."""
    filled = fill_up(rows, frames_in(spec.alignment_ms))
    frames = network(filled)
    return frames[: len(frames) - len(filled) // spec.stride + len(rows) // spec.stride]


class Encoder:
    """A graph with its spec. The graph is opened at first use, and threads may share it."""

    def __init__(self, graph: bytes, spec: EncoderSpec, device: Device = "cpu") -> None:
        self.graph, self.spec, self.device = graph, spec, device
        self._network: OnnxNetwork | None = None

    def open(self) -> OnnxNetwork:
        """Raises `ModelError` if its weights are missing, or the graph does not fit the spec."""
        if self._network is None:
            with _opening:
                self._network = self._network or self._checked_network()
        return self._network

    def run_by(self, network: OnnxNetwork) -> None:
        """Use a network that is open elsewhere, in place of opening the graph."""
        self._network = network

    def frames(self, samples: Floats) -> Floats:
        """One row for every whole hop, from samples at the spec's rate."""
        return self._run(self.open(), samples)

    def speech_frames(self, samples: Floats, is_speech: Bools) -> Floats:
        """As `frames`. If the spec has a margin, pauses are cut out first, and get rows of 0."""
        spec = self.spec
        if (
            spec.speech_margin_ms is UNSET
            or not (has_speech := spec.speech_weights(is_speech)).any()
        ):
            return self.frames(samples)
        margin, hop = spec.speech_margin_ms // spec.hop_ms, spec.sample_rate * spec.hop_ms // 1000
        is_kept = np.convolve(np.pad(has_speech, margin), np.ones(2 * margin + 1), "valid") > 0
        frames = np.zeros((len(is_kept), spec.width), np.float32)
        frames[is_kept] = self.frames(
            samples[: len(frames) * hop].reshape(-1, hop)[is_kept].ravel()
        )
        return frames

    def _run(self, network: Network, samples: Floats) -> Floats:
        return front_ends()[self.spec.front_end].encode(network, samples, self.spec)

    def _new_network(self, weights: NamedArrays | None) -> OnnxNetwork:
        if self.device == "cpu":
            return OnnxNetwork(self.graph, weights)
        inputs_per_s = front_ends()[self.spec.front_end].inputs_per_s
        return BatchingNetwork(self.graph, weights, inputs_per_s * self.spec.hop_ms // 1000)

    def _checked_network(self) -> OnnxNetwork:
        spec = self.spec
        weights = load_weights(spec.checkpoint, self.graph) if spec.checkpoint else None
        probe = np.sin(np.arange(round(_PROBE_S * spec.sample_rate), dtype=np.float32))
        try:
            network = self._new_network(weights)
            frames = self._run(network, probe)
        except UsageError:
            raise
        except Exception as error:  # ONNX Runtime's errors have no base class of their own
            raise ModelError(f"the graph of a {spec.front_end} encoder does not run.") from error
        expected = (count_frames(len(probe), spec.sample_rate) // spec.stride, spec.width)
        if frames.shape != expected:
            raise ModelError(
                f"a {spec.front_end} encoder gives frames of shape {frames.shape} for "
                f"{_PROBE_S} s, where its spec implies {expected}."
            )
        if not np.isfinite(frames).all():
            raise ModelError(f"a {spec.front_end} encoder gives values that are not finite.")
        return network
