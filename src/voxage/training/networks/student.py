"""The compact network: convolutions over log-mel, 50 frames a second."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from voxage.arrays import Floats
from voxage.features.encoders.log_mel import N_BANDS
from voxage.training.networks.graph import Graph

WIDTH = 256
_N_BLOCKS = 8
_STEM_FRAMES = 4  # of 10 ms: an output frame's own two, and one on each side
_PAST, _FUTURE = 7, 1  # frames that each block sees: in all, 1.1 s back and 0.17 s ahead


class Block(nn.Module):
    """Mix each channel over time, then mix the channels."""

    def __init__(self) -> None:
        super().__init__()
        taps = 0.15 * torch.randn(WIDTH, 1, _PAST + 1 + _FUTURE)
        taps[..., _PAST] += 1
        self.taps = nn.Parameter(taps)
        self.norm = nn.LayerNorm(WIDTH)
        self.widen, self.narrow = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(3 * WIDTH, WIDTH)
        self.narrow.weight.data *= 0.3

    def forward(self, frames: Tensor) -> Tensor:
        # As a channels-last image of height 1, which is what PyTorch convolves fastest on a CPU.
        padded = functional.pad(frames, (0, 0, _PAST, _FUTURE)).transpose(1, 2)[:, :, None]
        mixed = functional.conv2d(padded, self.taps[:, None], groups=WIDTH)[:, :, 0].transpose(1, 2)
        change: Tensor = self.narrow(self.widen(self.norm(mixed)).relu_())
        return frames + change


class Student(nn.Module):
    """Log-mel of shape (batch, 2 * n_frames, N_BANDS) to (batch, n_frames, n_targets)."""

    def __init__(self, n_targets: int) -> None:
        super().__init__()
        self.stem = nn.Linear(_STEM_FRAMES * N_BANDS, WIDTH)
        self.blocks = nn.Sequential(*(Block() for _ in range(_N_BLOCKS)))
        self.norm, self.output = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, n_targets)

    def forward(self, log_mel: Tensor) -> Tensor:
        patches = functional.pad(log_mel, (0, 0, 1, 1)).unfold(1, _STEM_FRAMES, 2)
        frames = self.stem(patches.transpose(2, 3).flatten(2))
        targets: Tensor = self.output(self.norm(self.blocks(frames)))
        return targets


def export_student(student: Student, n_kept: int) -> bytes:
    """The network in int8, from `log_mel` to the first `n_kept` of its targets."""
    graph = Graph()
    frames = graph.patches(graph("Pad", "log_mel", [1, 0, 1, 0]), _STEM_FRAMES, 2, N_BANDS)
    frames = graph("Gemm", frames, *weights_of(student.stem), transB=1)
    for block in student.blocks:
        assert isinstance(block, Block)
        # As an image of height 1, for which ONNX Runtime has a far faster depthwise convolution.
        image = graph("Transpose", graph("Unsqueeze", frames, [0, 1]), perm=[0, 3, 1, 2])
        taps = to_array(block.taps)[:, None]
        mixed = graph("Conv", image, taps, group=WIDTH, pads=[0, _PAST, 0, _FUTURE])
        mixed = graph("Squeeze", graph("Transpose", mixed, perm=[0, 2, 3, 1]), [0, 1])
        hidden = graph("LayerNormalization", mixed, *weights_of(block.norm))
        hidden = graph("Relu", graph.quantised_linear(hidden, *weights_of(block.widen)))
        frames = graph("Add", frames, graph.quantised_linear(hidden, *weights_of(block.narrow)))
    frames = graph("LayerNormalization", frames, *weights_of(student.norm))
    weights, bias = weights_of(student.output)
    frames = graph("Gemm", frames, weights[:n_kept], bias[:n_kept], transB=1)
    return graph.serialise({"log_mel": ["n_hops", N_BANDS]}, frames, n_kept)


def weights_of(layer: nn.Linear | nn.LayerNorm) -> tuple[Floats, Floats]:
    return to_array(layer.weight), to_array(layer.bias)


def to_array(tensor: Tensor) -> Floats:
    return np.asarray(tensor.detach().cpu().numpy(), np.float32)
