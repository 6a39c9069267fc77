"""The VAD's network, its loss, and its export to ONNX."""

from collections.abc import Iterator
from pathlib import Path
from typing import cast

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_eval

from voxage.features.speech import FRAMES_PER_STEP, INSTALLED_SETTINGS, N_BANDS
from voxage.training.loop import Losses, Schedule, fit, mixed_precision
from voxage.training.onnx_graph import Graph
from voxage.training.speech_detector.dataset import Shard

_WIDTH = 64
# The dilation of each block, and whether it also looks that many steps ahead.
_BLOCKS = [(1, True), (2, True), (4, True), (8, False), (16, False), (1, False)]

_SURE_FRAMES = INSTALLED_SETTINGS.sure_frames
_BATCH_SIZE = 32
_LEARNING_RATE = 3e-3
_CLIP_WEIGHT = 0.3
_CLIP_LOG_ODDS = 3.0  # Where the clip loss puts the boundary between speech and the rest.
_ABSENT_LOG_ODDS = -100.0  # Costs no loss, and spoils any stretch that runs past the end.
# How much more often an example comes back after a mistake. Some missed "speech" is mislabelled.
_FALSE_ALARM_BOOST, _MISS_BOOST = 8, 3


class VadNetwork(nn.Module):
    """Features (batch, n_frames, N_BANDS + 1) to log-odds of speech (batch, n_frames).

    Two convolutions over time and frequency find harmonics and their movement at any pitch. Dilated
    convolutions over time, at a quarter of the frame rate, then judge the rhythm.
    """

    def __init__(self) -> None:
        super().__init__()
        self.front = nn.Sequential(
            _Layer(nn.Conv2d(2, 16, (4, 5), stride=2, padding=(1, 2), bias=False)),
            _Layer(nn.Conv2d(16, 32, 3, stride=2, padding=1, bias=False)),
            _Layer(_AcrossBands(32, _WIDTH, (1, N_BANDS // 4), bias=False)),
        )
        self.blocks = nn.ModuleList(_Block(*block) for block in _BLOCKS)
        self.head = nn.Conv2d(_WIDTH, FRAMES_PER_STEP, 1)

    def forward(self, features: Tensor, present: Tensor | None = None) -> Tensor:
        """`present` (batch, n_frames) is False past the end of a short example, in whole steps.

        Such an example then scores as it would alone, where each layer is padded with zeros.
        """
        shape, level = features[..., :N_BANDS], features[..., N_BANDS:]
        planes = torch.stack([shape, shape + level - 1], dim=1)
        if present is not None:
            planes *= present[:, None, :, None]
        if self.training:
            planes = planes.contiguous(memory_format=torch.channels_last)
        steps = self.front(planes)
        for block in self.blocks:
            if present is not None:
                steps = steps * present[:, None, ::FRAMES_PER_STEP, None]
            steps = block(steps)
        log_odds: Tensor = self.head(steps)
        return log_odds.transpose(1, 2).flatten(1)


class _AcrossBands(nn.Conv2d):
    """A convolution as wide as its input. As a matrix product it trains several times faster."""

    def forward(self, planes: Tensor) -> Tensor:
        if not self.training:
            return super().forward(planes)
        rows, weights = planes.permute(0, 2, 3, 1), self.weight.permute(0, 2, 3, 1)
        steps = functional.linear(rows.flatten(2), weights.flatten(1))
        return steps[:, :, None].permute(0, 3, 1, 2)


class _Block(nn.Module):
    def __init__(self, dilation: int, looks_ahead: bool) -> None:
        super().__init__()
        self.padding = (0, 0, dilation, dilation) if looks_ahead else (0, 0, 2 * dilation, 0)
        self.layer = _Layer(nn.Conv2d(_WIDTH, _WIDTH, (3, 1), dilation=(dilation, 1), bias=False))

    def forward(self, steps: Tensor) -> Tensor:
        change: Tensor = self.layer(functional.pad(steps, self.padding))
        return steps + change


class _Layer(nn.Sequential):
    def __init__(self, convolution: nn.Conv2d) -> None:
        super().__init__(convolution, nn.BatchNorm2d(convolution.out_channels), nn.ReLU(True))


class HardExampleMiner(nn.Module):
    """Draws batches, in which an example comes back more often the worse it went last time.

    It is a module so that a checkpoint holds each example's difficulty with the weights.
    """

    difficulty: Tensor

    def __init__(self, network: VadNetwork, shards: list[Shard], seed: int) -> None:
        super().__init__()
        self.network, self._shards, self._seed = network, shards, seed
        self.register_buffer("difficulty", torch.zeros(sum(map(len, shards))))

    def losses(self, steps: range) -> Iterator[Losses]:
        for step in steps:
            rng = np.random.default_rng([self._seed, 3, step])
            weights = 1 + self.difficulty.double().numpy()
            rows = rng.choice(len(weights), _BATCH_SIZE, p=weights / weights.sum()).tolist()
            losses, self.difficulty[rows] = _losses(self.network, *_batch(rng, self._shards, rows))
            yield losses


def fit_network(shards: list[Shard], n_steps: int, checkpoint: Path, *, seed: int) -> VadNetwork:
    """Train on the CPU, which is fast enough for so small a network."""
    torch.manual_seed(seed)
    miner = HardExampleMiner(VadNetwork(), shards, seed)
    optimiser = torch.optim.AdamW(miner.parameters(), weight_decay=0.05, fused=True)
    schedule = Schedule(n_steps, _LEARNING_RATE, gradient_limit=1)
    fit(miner, [optimiser], miner.losses, schedule, checkpoint)
    return miner.network


def export(network: VadNetwork) -> bytes:
    """The ONNX graph of `forward` for one example, with the batch norms folded in.

    Time is the last axis there, since ONNX Runtime's convolutions are fastest along a wide one.
    """
    graph = Graph()

    def convolve(planes: str, layer: nn.Conv2d, before: int = 0, after: int = 0) -> str:
        in_time, in_bands = map(int, layer.padding)
        pads = [in_bands, in_time + before, in_bands, in_time + after]
        weights, bias = (each.detach().numpy() for each in layer.parameters())
        shape = {"pads": pads, "strides": layer.stride[::-1], "dilations": layer.dilation[::-1]}
        return graph("Conv", planes, weights.swapaxes(2, 3), bias, **shape)

    def apply(planes: str, layer: nn.Module, *padding: int) -> str:
        convolution, norm, _ = layer.eval().children()
        fused = fuse_conv_bn_eval(cast(nn.Conv2d, convolution), cast(nn.BatchNorm2d, norm))
        return graph("Relu", convolve(planes, fused, *padding))

    plane = graph("Unsqueeze", graph("Transpose", "features", perm=[0, 2, 1]), [1])
    shape = graph("Slice", plane, [0], [N_BANDS], [2])
    level = graph("Slice", plane, [N_BANDS], [N_BANDS + 1], [2])
    steps = graph("Concat", shape, graph("Sub", graph("Add", shape, level), 1.0), axis=1)
    for layer in network.front:
        steps = apply(steps, layer)
    for block in cast(list[_Block], network.blocks):
        steps = graph("Add", steps, apply(steps, block.layer, *block.padding[2:]))
    by_step = graph("Transpose", convolve(steps, network.head), perm=[0, 3, 1, 2])
    log_odds = graph("Reshape", by_step, [1, -1])
    return graph.serialise({"features": [1, "n_frames", N_BANDS + 1]}, log_odds, "n_frames", 1)


def _batch(rng: Generator, shards: list[Shard], rows: list[int]) -> list[Tensor]:
    """The features, the labels, and which frames are present."""
    examples = [shards[row // len(shards[0])][row % len(shards[0])] for row in rows]
    # A shift in time and a ripple across the bands keep a repeated example from being memorised.
    # A short example is not shifted, since its edges are what it teaches.
    shifts = rng.integers(8, size=len(rows)) * [row["present"][-1] for row in examples]
    features, labels, present = (
        torch.from_numpy(
            np.stack([row[name][n : n - 8] for row, n in zip(examples, shifts, strict=True)])
        )
        for name in ("features", "labels", "present")
    )
    features = features.float()
    knots = torch.from_numpy(rng.normal(0, 0.12, (len(rows), 1, 8))).float()
    features[..., :N_BANDS] += functional.interpolate(knots, N_BANDS, mode="linear")
    return [features, labels.float(), present]


def _losses(
    network: VadNetwork, features: Tensor, labels: Tensor, present: Tensor
) -> tuple[Losses, Tensor]:
    """A batch's losses, and each example's extra chance of being drawn again."""
    with mixed_precision(features.device):
        log_odds = network(features, present).float().masked_fill(~present, _ABSENT_LOG_ODDS)
    # One confident stretch anywhere makes a window speech, so the worst one has a loss of its own.
    confidence = functional.avg_pool1d(log_odds[:, None], _SURE_FRAMES, 1).amax(dim=(1, 2))
    n_spoken = labels.sum(dim=1)
    silent, spoken = n_spoken == 0, n_spoken >= _SURE_FRAMES
    clip_loss = functional.binary_cross_entropy_with_logits(
        confidence - _CLIP_LOG_ODDS, spoken.float(), weight=(silent | spoken).float()
    )
    frame_loss = functional.binary_cross_entropy_with_logits(log_odds, labels)
    # Near misses count too: the boosts set in before the boundary.
    margin = confidence.detach() - _CLIP_LOG_ODDS
    false_alarms, misses = silent * torch.sigmoid(2 + margin), spoken * torch.sigmoid(1 - margin)
    losses = {"frames": frame_loss, "clips": _CLIP_WEIGHT * clip_loss}
    return losses, _FALSE_ALARM_BOOST * false_alarms + _MISS_BOOST * misses
