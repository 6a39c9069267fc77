"""From a recording to windows of speech: cut by position, split by channel, then VAD."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from operator import add
from typing import Generic, Literal, Protocol, Self, TypeVar

import numpy as np
import soxr
from msgspec import Struct, field
from msgspec.structs import replace

from voxage.audio import ChannelId, ChannelSplitter, MaskedChannel, Recording
from voxage.audio.frames import HOP_S, count_frames
from voxage.core.arrays import Bools, Floats
from voxage.core.errors import AudioError
from voxage.core.parallel import map_over_cores, one_blas_thread, track
from voxage.core.watchdog import timed
from voxage.features import spectrogram, speech
from voxage.features.speech import Vad

WINDOW_S = 20.0
_FAINTEST = 1e-10  # peak that an encoder gets unlevelled. Far below it, powers underflow float32.


class Additive(Protocol):
    def __add__(self, other: Self, /) -> Self: ...


Total = TypeVar("Total", bound=Additive)


class Window(Struct, frozen=True):
    """Up to `WINDOW_S` of one channel, scaled to a peak of 1, with the VAD's mark on each frame."""

    samples: Floats
    sample_rate: int
    is_speech: Bools
    start_s: float = 0.0  # from where the reading began
    encoded: Mapping[str, Floats] = field(default_factory=dict)  # frames, by encoder
    # The samples before they were levelled, which a stream has before its window is full.
    unlevelled: Floats | None = None
    power: Floats | None = None  # their spectrogram, if the VAD has made it

    @property
    def speech_s(self) -> float:
        return HOP_S * int(self.is_speech.sum())

    def at_rate(self, sample_rate: int) -> "Window":
        if sample_rate == self.sample_rate:
            return self
        return self.with_samples(resample(self.samples, self.sample_rate, sample_rate), sample_rate)

    def with_samples(self, samples: Floats, sample_rate: int) -> "Window":
        """The same marks on other samples, and nothing that was computed from these."""
        return Window(samples, sample_rate, self.is_speech, self.start_s)

    def within(self, frames: Bools) -> "Window":
        """The same window, with only these frames able to count as speech."""
        return replace(self, is_speech=self.is_speech & frames)


class Channel(Struct, Generic[Total], frozen=True):
    """What a channel's windows add up to. Channels that carry the same audio count as one."""

    number: int | None
    track: int | None
    channel_ids: tuple[ChannelId, ...]  # every channel of the file that it stands for
    speech_s: float
    total: Total | None  # None if it has no speech


def sum_windows(
    recording: Recording,
    sample_rate: int,
    analyse: Callable[[Window], Total],
    vad: Vad | None = None,
) -> list[Channel[Total]]:
    """Analyse every window that holds speech, and add the results up for each channel.

    Only a few windows are in memory at a time. `vad` is a model's own VAD; work that needs no
    model leaves it out, and gets the installed one.
    """
    splitter = ChannelSplitter(sample_rate, only=recording.options.channel)
    decoded = track(timed(recording.windows(sample_rate, WINDOW_S)), "Windows of 20 s", None)
    pieces = (
        (i * WINDOW_S, each)
        for i, samples in enumerate(decoded)
        for each in splitter.split(samples, recording.channel_ids)
    )
    totals: dict[int, Total] = {}
    speech_s: dict[int, float] = defaultdict(float)
    results = map_over_cores(partial(_analyse_piece, analyse, sample_rate, vad), pieces)
    for key, seconds, result in filter(None, results):
        totals[key] = totals[key] + result if key in totals else result
        speech_s[key] += seconds

    channels = []
    for group in splitter.groups(speech_s, recording.channel_ids):
        parts = [totals[key] for key in group.keys if key in totals]
        total = reduce(add, parts) if parts else None
        seconds = sum(speech_s[key] for key in group.keys)
        channels.append(Channel(group.channel, group.track, group.channel_ids, seconds, total))
    return channels


@one_blas_thread
def detect_speech(
    samples: Floats,
    sample_rate: int,
    allowed: Bools | None = None,
    vad: Vad | None = None,
) -> Window:
    """Level mono samples, and run the VAD on them. Only `allowed` frames can be speech."""
    levelled = samples - np.float32(samples.mean(dtype=np.float64))
    peak = max(levelled.max(), -levelled.min())
    levelled /= peak or 1
    vad, unlevelled = vad or speech.installed_vad(), samples if peak > _FAINTEST else None
    if sample_rate != spectrogram.SAMPLE_RATE or not vad.settings.shares_spectrogram:
        is_speech = vad.find_speech(resample(levelled, sample_rate, speech.SAMPLE_RATE), allowed)
        return Window(levelled, sample_rate, is_speech, unlevelled=unlevelled)
    power = spectrogram.spectrogram(levelled if unlevelled is None else samples)
    log_odds = vad.score(speech.features_of(speech.spectrogram_bands(power)))
    is_speech = vad.marks(levelled, sample_rate, log_odds, allowed)
    return Window(levelled, sample_rate, is_speech, unlevelled=unlevelled, power=power)


def single_total(channels: Sequence[Channel[Total]]) -> Total | None:
    """The total of a labelled clip, in which at most one channel may hold speech."""
    speaking = [channel for channel in channels if channel.total is not None]
    if len(speaking) > 1:
        selector = selector_for(speaking)
        raise AudioError(
            f"its {selector}s hold different voices, and its labels can describe only one. "
            f"Say which in a `{selector}` column."
        )
    return speaking[0].total if speaking else None


def selector_for(channels: Sequence[Channel[Total]]) -> Literal["track", "channel"]:
    """The option that a user must give first, to choose one of these channels."""
    return "track" if len({channel.track for channel in channels}) > 1 else "channel"


@one_blas_thread
def _analyse_piece(
    analyse: Callable[[Window], Total],
    sample_rate: int,
    vad: Vad | None,
    placed: tuple[float, MaskedChannel],
) -> tuple[int, float, Total] | None:
    start_s, piece = placed
    if count_frames(len(piece.samples), sample_rate) == 0:
        return None
    window = replace(detect_speech(piece.samples, sample_rate, piece.mask, vad), start_s=start_s)
    return (piece.key, window.speech_s, analyse(window)) if window.speech_s else None


def resample(samples: Floats, from_rate: int, to_rate: int) -> Floats:
    """Cut to the same number of frames, which rounding could otherwise change."""
    if from_rate == to_rate:
        return samples
    resampled: Floats = soxr.resample(samples, from_rate, to_rate)
    return resampled[: len(samples) * to_rate // from_rate]
