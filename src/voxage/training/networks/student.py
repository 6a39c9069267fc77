"""The compact network: convolutions over log-mel, at 50 frames a second and then at 25."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from voxage.audio.frames import FRAMES_PER_S
from voxage.core.ages import N_CURVES
from voxage.encoders import SAMPLE_RATE
from voxage.encoders import log_mel as front_end
from voxage.encoders.log_mel import N_BANDS
from voxage.features.spectrogram import N_FFT, PRE_EMPHASIS
from voxage.features.spectrum import mel_filters

STEP_FRAMES = 4  # of 10 ms, in each of the frames that it gives
EARLY_WIDTH, WIDTH, HIDDEN, EMBEDDING = 192, 256, 512, 128
_N_EARLY_BLOCKS, _N_BLOCKS = 2, 6
_OVERLAP_WIDTH, _N_OVERLAP_BLOCKS = 80, 3
# Of the layer inside each kind of block, which is where most of the arithmetic is.
_EARLY_INNER, _INNER, _OVERLAP_INNER = 192, 384, 96
STEM_FRAMES = 4  # of 10 ms: an early frame's own two, and one on each side
PAST, FUTURE = 5, 1  # frames that each block sees: in all, 1.4 s back and 0.3 s ahead


class LogMel(nn.Module):
    """`encoders.log_mel.log_mel`, for a batch on any device."""

    def __init__(self) -> None:
        super().__init__()
        filters = mel_filters(SAMPLE_RATE, N_FFT, N_BANDS, *front_end.BAND_HZ)
        self.filters = nn.Buffer(torch.tensor(filters), persistent=False)
        window = torch.hamming_window(N_FFT, periodic=False)
        self.window = nn.Buffer(window, persistent=False)

    def forward(self, samples: Tensor) -> Tensor:
        emphasised = samples - PRE_EMPHASIS * functional.pad(samples[:, :-1], (1, 0))
        energies = power_spectra(emphasised, self.window) @ self.filters
        totals = functional.pad(energies.sum(2), (front_end.LEVEL_FRAMES - 1, 0))
        peaks = functional.max_pool1d(totals, front_end.LEVEL_FRAMES, stride=1)
        return ((energies / (peaks[..., None] + 1e-20) + front_end.FLOOR).log() + 8) / 4


def power_spectra(samples: Tensor, window: Tensor) -> Tensor:
    """From (batch, n_samples) to (batch, n_frames, n_bins), on the grid of `frame_signal`."""
    hop = SAMPLE_RATE // FRAMES_PER_S
    frames = functional.pad(samples, [(len(window) - hop) // 2] * 2).unfold(1, len(window), hop)
    power: Tensor = torch.fft.rfft(frames * window).abs().square_()
    return power


class Block(nn.Module):
    """Mix each channel over time, then mix the channels."""

    def __init__(self, width: int, inner: int) -> None:
        super().__init__()
        taps = 0.15 * torch.randn(width, 1, PAST + 1 + FUTURE)
        taps[..., PAST] += 1
        self.taps = nn.Parameter(taps)
        self.norm = nn.LayerNorm(width)
        self.widen, self.narrow = nn.Linear(width, inner), nn.Linear(inner, width)
        self.narrow.weight.data *= 0.3

    def forward(self, frames: Tensor) -> Tensor:
        # As a channels-last image of height 1, which is what PyTorch convolves fastest on a CPU.
        padded = functional.pad(frames, (0, 0, PAST, FUTURE)).transpose(1, 2)[:, :, None]
        mixed = functional.conv2d(padded, self.taps[:, None], groups=len(self.taps))
        hidden = self.widen(self.norm(mixed[:, :, 0].transpose(1, 2))).relu_()
        change: Tensor = self.narrow(hidden)
        return frames + change


def _blocks(n_blocks: int, width: int, inner: int) -> nn.Sequential:
    return nn.Sequential(*(Block(width, inner) for _ in range(n_blocks)))


class Student(nn.Module):
    """Its evidence and its speaker embedding are linear in the hidden frames, so they add up.

    Head 0 is the one that ships. Each other head is kept from one corpus, to calibrate on it.
    """

    def __init__(self, n_heads: int = 1) -> None:
        super().__init__()
        self.stem = nn.Linear(STEM_FRAMES * N_BANDS, EARLY_WIDTH)
        self.early = _blocks(_N_EARLY_BLOCKS, EARLY_WIDTH, _EARLY_INNER)
        self.merge = nn.Linear(2 * EARLY_WIDTH, WIDTH)
        self.blocks = _blocks(_N_BLOCKS, WIDTH, _INNER)
        self.norm, self.hidden = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, HIDDEN)
        self.heads = nn.Linear(HIDDEN, n_heads * N_CURVES)
        self.embedding = nn.Linear(HIDDEN, EMBEDDING, bias=False)
        # The later blocks ignore a second voice, so overlap is read from the early ones too.
        self.overlap_input = nn.Linear(2 * EARLY_WIDTH + WIDTH, _OVERLAP_WIDTH)
        self.overlap_blocks = _blocks(_N_OVERLAP_BLOCKS, _OVERLAP_WIDTH, _OVERLAP_INNER)
        self.overlap = nn.Linear(_OVERLAP_WIDTH, 1)
        self.standardise = nn.BatchNorm1d(EMBEDDING, momentum=0.02, affine=False)

    def forward(self, log_mel: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """From (batch, 4 * n_steps, N_BANDS) to three outputs for each step.

        They are the frames, `WIDTH` wide; the hidden frames, `HIDDEN` wide; and the log odds that
        two people speak at once.
        """
        patches = functional.pad(log_mel, (0, 0, 1, 1)).unfold(1, STEM_FRAMES, 2)
        early = self.early(self.stem(patches.transpose(2, 3).flatten(2)))
        pairs = early.reshape(len(early), -1, 2 * EARLY_WIDTH)
        frames = self.norm(self.blocks(self.merge(pairs)))
        both = torch.cat([functional.layer_norm(pairs, pairs.shape[2:]), frames], 2).detach()
        overlap = self.overlap(self.overlap_blocks(self.overlap_input(both)))[..., 0]
        return frames, self.hidden(frames).relu_(), overlap

    def evidence(self, hidden: Tensor) -> Tensor:
        """Of shape (..., n_heads, `N_CURVES`)."""
        evidence: Tensor = self.heads(hidden).unflatten(-1, (-1, N_CURVES))
        return evidence

    def embed(self, mean_hidden: Tensor) -> Tensor:
        embedding: Tensor = self.standardise(self.embedding(mean_hidden))
        return embedding
