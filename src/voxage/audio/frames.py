"""The 10 ms frame grid that crosstalk masks, the VAD and every feature share.

Frame `t` describes the hop from `t * HOP_S` to `(t + 1) * HOP_S`. Its analysis window, of any
length, is centred on that hop, so features with different windows line up frame for frame.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxage.core.arrays import Floats

FRAMES_PER_S = 100
HOP_S = 1 / FRAMES_PER_S


def count_frames(n_samples: int, sample_rate: int) -> int:
    """The number of whole hops in a signal."""
    return n_samples * FRAMES_PER_S // sample_rate


def frames_in(milliseconds: int) -> int:
    """The number of whole hops in a duration."""
    return count_frames(milliseconds, 1000)


def round_down(frame: int, step: int) -> int:
    """To a multiple of `step`, and not to before the first frame."""
    return max(frame // step * step, 0)


def fill_up(frames: NDArray[Any], step: int) -> NDArray[Any]:
    """Repeat the last frame up to a multiple of `step`."""
    n_extra = -len(frames) % step
    return np.concatenate([frames, *[frames[-1:]] * n_extra]) if n_extra else frames


def frame_signal(samples: Floats, sample_rate: int, frame_s: float) -> Floats:
    """Cut a signal into overlapping frames, with silence beyond its ends.

    Returns a read-only view of shape (n_frames, frame_length). `sample_rate` must be a multiple
    of `FRAMES_PER_S`.
    """
    hop, length = sample_rate // FRAMES_PER_S, round(frame_s * sample_rate)
    before = (length - hop) // 2
    padded = np.zeros(before + len(samples) + length, samples.dtype)
    padded[before : before + len(samples)] = samples
    return strided_frames(padded, count_frames(len(samples), sample_rate), length, hop)


def strided_frames(samples: Floats, n_frames: int, length: int, hop: int) -> Floats:
    """A read-only view of contiguous samples. `sliding_window_view` takes ten times as long."""
    size = samples.itemsize
    frames: Floats = np.ndarray((n_frames, length), samples.dtype, samples, 0, (hop * size, size))
    frames.flags.writeable = False
    return frames
