"""Which frames of a channel hold more than the leaks into it can explain."""

from collections.abc import Sequence

import numpy as np

from voxage.arrays import Bools, Floats
from voxage.audio.leaks import Kind, Leak
from voxage.audio.spectrogram import TINY, Spectrogram, delayed, smoothed

_OVER_LEAK = 6.0  # ratios of power
_OVER_NOISE = 8.0
_CODING_NOISE = 0.01  # a codec spreads some of a frame's power over all bins
_OWN_SHARE = 0.4
_REACH = 5  # frames on either side
_MARGIN = 4
_CLEARANCE = 20


def unexplained(channels: dict[int, Spectrogram], leaks: Sequence[Leak]) -> Bools:
    """Frames in which the one target of `leaks` has a sound of its own."""
    target = channels[leaks[0].target]
    expected = _expected(channels, leaks)
    limit = _OVER_LEAK * (expected + _CODING_NOISE * expected.mean(axis=1, keepdims=True))
    # Weighing by magnitude, not power, keeps a single harmonic from deciding.
    above_noise = np.sqrt(target.power) * (target.power > _OVER_NOISE * target.noise)
    own = (above_noise * (target.power > limit + _OVER_NOISE * target.noise)).sum(axis=1)
    share = own / (above_noise.sum(axis=1) + np.sqrt(target.noise).sum() / 2 + TINY)
    return widened(smoothed(share, _REACH) > _OWN_SHARE, _MARGIN)


def clear_of(channels: dict[int, Spectrogram], leaks: Sequence[Leak]) -> Bools:
    """Frames well away from any sound that could leak."""
    is_leaking = [delayed(channels[leak.source].is_active, leak.lag) for leak in leaks]
    return ~widened(np.logical_or.reduce(is_leaking), _CLEARANCE)


def widened(mask: Bools, reach: int) -> Bools:
    return smoothed(mask, reach) > 0


def _expected(channels: dict[int, Spectrogram], leaks: Sequence[Leak]) -> Floats:
    """The power that the leaks bring to each frame and bin of their target."""
    total = np.zeros_like(channels[leaks[0].target].power)
    for leak in leaks:
        power = delayed(channels[leak.source].lingering, leak.lag) * leak.gains
        if leak.kind is Kind.CROSSTALK:  # else each channel could explain the other away
            power *= _source_leads(channels, leak)[:, None]
        total += power
    return total


def _source_leads(channels: dict[int, Spectrogram], leak: Leak) -> Bools:
    source, target = (channels[c].lingering.sum(axis=1) for c in (leak.source, leak.target))
    return smoothed(source, _REACH) * leak.balance > smoothed(target, _REACH)
