"""The two encoders as ONNX graphs. A frame of either begins with its evidence."""

from itertools import accumulate

import numpy as np
import soxr
import torch
from msgspec.structs import replace
from torch import Tensor, nn

from voxage.api.model import EXAMPLE
from voxage.audio import TELEPHONE_RATE, Recording
from voxage.audio.telephone import through_telephone
from voxage.core.ages import N_CURVES
from voxage.core.arrays import Floats
from voxage.encoders import SAMPLE_RATE, Encoder, EncoderSpec
from voxage.encoders.log_mel import BAND_HZ, FLOOR, LEVEL_FRAMES, N_BANDS, log_mel
from voxage.features.spectrogram import N_FFT
from voxage.features.spectrum import mel_filters
from voxage.training.networks.heads import Heads
from voxage.training.networks.student import (
    EARLY_WIDTH,
    EMBEDDING,
    FUTURE,
    PAST,
    STEM_FRAMES,
    STEP_FRAMES,
    Block,
    Student,
)
from voxage.training.networks.targets import N_PHONETIC, N_VOICE, Targets
from voxage.training.networks.teachers import WAV2VEC2_SPEC
from voxage.training.networks.wav2vec2_graph import add_wav2vec2
from voxage.training.onnx_graph import Graph, Quantised

_STEP_MS = 10 * STEP_FRAMES
_SPEECH_MARGIN_MS = 200  # for wav2vec2. At 100 ms it is a little faster, and a little worse.
_SPEEDS = (0.85, 1, 1.3, 1.7, 2.2)  # from a deep voice to a child's


def export_student(student: Student, *, all_heads: bool = False) -> Encoder:
    """The network in int8. Its evidence is followed by the speaker embedding and by overlap.

    With `all_heads`, it is followed by the evidence of the other heads instead.
    """
    weights, bias = _weights_of(student.heads)
    layers, widths = [(weights, bias)], {"evidence": N_CURVES, "heads": len(bias) - N_CURVES}
    if not all_heads:
        layers = [(weights[:N_CURVES], bias[:N_CURVES]), _standardised_embedding(student)]
        widths = {"evidence": N_CURVES, "embedding": EMBEDDING, "overlap": 1}
    output = [np.concatenate(part) for part in zip(*layers, strict=True)]

    graph = _StudentGraph(student)
    frames = graph.patches(graph.log_mel("power"), STEM_FRAMES, 2, N_BANDS)
    frames = graph.linear(frames, student.stem)
    pairs = graph("Reshape", graph.blocks(frames, student.early, 2), [-1, 2 * EARLY_WIDTH])
    frames = graph.blocks(graph.linear(pairs, student.merge), student.blocks)
    frames = graph("LayerNormalization", frames, *_weights_of(student.norm))
    hidden = graph.relu(frames, student.hidden, student.embedding)
    steps, width = graph.quantised_linear(hidden, *output), sum(widths.values())
    if not all_heads:
        steps = graph("Concat", steps, graph.overlap(pairs, frames), axis=1)
    # Each step of 40 ms gives two frames, so that single words lose none of their speech.
    frames = graph("Reshape", graph("Concat", steps, steps, axis=1), [-1, width])
    spec = EncoderSpec(
        front_end="spectrogram",
        columns=_columns(widths),
        context_before_ms=_STEP_MS,
        context_after_ms=_STEP_MS * graph.n_revised,
        alignment_ms=_STEP_MS,
    )
    return Encoder(graph.serialise({"power": ["n_hops", N_FFT // 2 + 1]}, frames, width), spec)


class _StudentGraph(Graph):
    """Every layer keeps its past as state, and has fixed int8 scales.

    A stream then gets exactly the frames that a file gets, and computes most of them only once.
    """

    def __init__(self, student: Student) -> None:
        super().__init__()
        self._student, self._ranges = student, _input_ranges(student)
        n_ahead = len(student.early) / 2 + len(student.blocks) + len(student.overlap_blocks)
        # The last steps of a run change with what follows. One is for the stem and the FFT.
        self.n_revised = int(np.ceil(FUTURE * n_ahead)) + 1

    def log_mel(self, power: str) -> str:
        """As the function `log_mel`, with the frame before and a frame of zeros after."""
        n_revised = STEP_FRAMES * self.n_revised
        energies = self("MatMul", power, mel_filters(SAMPLE_RATE, N_FFT, N_BANDS, *BAND_HZ))
        totals = self("MatMul", energies, np.ones((N_BANDS, 1)))
        totals = self.after_past(totals, [LEVEL_FRAMES - 1, 1], n_revised)
        peaks = self("MaxPool", self("Reshape", totals, [1, 1, -1]), kernel_shape=[LEVEL_FRAMES])
        shares = self("Div", energies, self("Add", self("Reshape", peaks, [-1, 1]), 1e-36))
        bands = self("Mul", self("Add", self("Log", self("Add", shares, FLOOR)), 8.0), 0.25)
        return self("Pad", self.after_past(bands, [1, N_BANDS], n_revised), [0, 0, 1, 0])

    def blocks(self, frames: str, blocks: nn.Sequential, frames_per_step: int = 1) -> str:
        for block in blocks:
            assert isinstance(block, Block)
            taps = _to_array(block.taps)[:, None]
            rows = self.after_past(frames, [PAST, len(taps)], frames_per_step * self.n_revised)
            # As an image of height 1, for which ONNX Runtime has a far faster depthwise kernel.
            image = self("Transpose", self("Unsqueeze", rows, [0, 1]), perm=[0, 3, 1, 2])
            mixed = self("Conv", image, taps, group=len(taps), pads=[0, 0, 0, FUTURE])
            mixed = self("Squeeze", self("Transpose", mixed, perm=[0, 2, 3, 1]), [0, 1])
            normed = self("LayerNormalization", mixed, *_weights_of(block.norm))
            hidden = self.relu(normed, block.widen, block.narrow)
            frames = self("Add", frames, self.quantised_linear(hidden, *_weights_of(block.narrow)))
        return frames

    def linear(self, rows: str, layer: nn.Linear) -> str:
        return self.quantised_linear(self._input_of(layer, rows), *_weights_of(layer))

    def relu(self, rows: str, layer: nn.Linear, following: nn.Linear) -> Quantised:
        """A layer and its ReLU, on the scale of the layer that follows."""
        high = self._ranges[following][1]
        return self.quantised_relu(self._input_of(layer, rows), *_weights_of(layer), high)

    def overlap(self, pairs: str, frames: str) -> str:
        standard = self("LayerNormalization", pairs, np.ones(2 * EARLY_WIDTH))
        frames = self.linear(self("Concat", standard, frames, axis=1), self._student.overlap_input)
        frames = self.blocks(frames, self._student.overlap_blocks)
        return self("Gemm", frames, *_weights_of(self._student.overlap), transB=1)

    def _input_of(self, layer: nn.Linear, rows: str) -> Quantised:
        return self.quantise(rows, *self._ranges[layer])


@torch.no_grad()
def _input_ranges(student: Student) -> dict[nn.Module, tuple[float, float]]:
    """The least and the most that each linear layer is given, on varied voices and lines."""
    ranges = {}

    def measure(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        low, high = inputs[0].aminmax()
        ranges[layer] = min(float(low), 0), max(float(high), 1e-3)

    layers = [each for each in student.modules() if isinstance(each, nn.Linear)]
    hooks = [each.register_forward_pre_hook(measure) for each in layers]
    bands = torch.tensor(log_mel(_calibration_audio()), device=student.stem.weight.device)
    student.embedding(student(bands[None, : len(bands) // STEP_FRAMES * STEP_FRAMES])[1])
    for hook in hooks:
        hook.remove()
    return ranges


def _calibration_audio() -> Floats:
    """The example voice at several pitches: as it is, in noise, and through a telephone."""
    voice, rng = next(Recording(EXAMPLE).windows(SAMPLE_RATE, 20))[:, 0], np.random.default_rng(0)
    parts = []
    for speed in _SPEEDS:
        clean = soxr.resample(voice, speed * SAMPLE_RATE, SAMPLE_RATE)
        line = soxr.resample(through_telephone(clean, SAMPLE_RATE), TELEPHONE_RATE, SAMPLE_RATE)
        parts += [clean, clean + rng.normal(0, 0.1 * clean.std(), len(clean)), line]
    return np.concatenate(parts, dtype=np.float32)


def export_teacher(targets: Targets, *, all_heads: bool = False) -> Encoder:
    """wav2vec2 without its weights, then our head, then the directions in which voices differ most.

    With `all_heads`, the evidence of the other heads takes the place of the directions.
    """
    graph, heads = Graph(), targets.wav2vec2_heads
    frames = add_wav2vec2(graph)
    outputs = [
        _add_head(graph, frames, heads, i) for i in range(len(heads.bias) if all_heads else 1)
    ]
    widths = {"evidence": N_CURVES, "heads": N_CURVES * (len(outputs) - 1)}
    if not all_heads:
        voice = _to_array(targets.directions[:, N_PHONETIC:])
        outputs.append(graph("Gemm", frames, voice, -_to_array(targets.centre) @ voice))
        widths = {"evidence": N_CURVES, "voice": N_VOICE}
    spec, joined = (
        replace(WAV2VEC2_SPEC, columns=_columns(widths), speech_margin_ms=_SPEECH_MARGIN_MS),
        graph("Concat", *outputs, axis=1),
    )
    return Encoder(graph.serialise({"samples": ["n_samples"]}, joined, spec.width), spec)


def _columns(widths: dict[str, int]) -> dict[str, tuple[int, int]]:
    ends = zip(widths.items(), accumulate(widths.values()), strict=True)
    return {name: (end - width, end) for (name, width), end in ends if width}


def _add_head(graph: Graph, frames: str, heads: Heads, index: int) -> str:
    standard = graph("Div", graph("Sub", frames, _to_array(heads.centre)), _to_array(heads.spread))
    layer = (np.split(each, len(heads.bias))[index] for each in _weights_of(heads.hidden))
    hidden = graph("Relu", graph("Gemm", standard, *layer, transB=1))
    return graph("Gemm", hidden, _to_array(heads.output[index]), _to_array(heads.bias[index]))


def _standardised_embedding(student: Student) -> tuple[Floats, Floats]:
    norm = student.standardise
    assert norm.running_mean is not None and norm.running_var is not None
    scales = (norm.running_var + norm.eps) ** -0.5
    return _to_array(student.embedding.weight * scales[:, None]), _to_array(
        -norm.running_mean * scales
    )


def _weights_of(layer: nn.Linear | nn.LayerNorm) -> tuple[Floats, Floats]:
    return _to_array(layer.weight), _to_array(layer.bias)


def _to_array(tensor: Tensor) -> Floats:
    return np.asarray(tensor.detach().cpu().numpy(), np.float32)
