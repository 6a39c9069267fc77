"""Split each window into its channels, with the crosstalk between them masked out."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np
from msgspec import Struct

from voxage.audio.blocks import ChannelId, none_numbered
from voxage.audio.crosstalk.grouping import ChannelGroup, ChannelGrouper
from voxage.audio.crosstalk.masks import channel_of, own_masks, shared_key
from voxage.audio.crosstalk.paths import (
    MIN_FRAMES,
    CrosstalkKind,
    CrosstalkPath,
    MixFinder,
    find_paths,
)
from voxage.audio.crosstalk.spectrogram import Spectrogram
from voxage.audio.frames import FRAMES_PER_S, count_frames
from voxage.core.arrays import Bools, Floats
from voxage.core.errors import AudioError

# Of the window before: it holds the source of an echo, and steadies a short last window.
_CONTEXT_S = 2


class MaskedChannel(Struct, frozen=True):
    """One window of one channel.

    Attributes
    ----------
    key : int
        What to add up its scores under: the channel's number `c`, or `-1 - c` for audio that is
        taken from channel `c` but is about as loud in others. `ChannelGroup.keys` lists these.
    samples : ndarray of shape (n_samples,)
    mask : ndarray of shape (n_frames,), or None for all frames
        For each 10 ms, False where the audio belongs under another key.
    """

    key: int
    samples: Floats
    mask: Bools | None


class ChannelSplitter:
    """Call `split` on each window in order, then `groups`. Channels are never added together.

    `only` asks for the voice of one channel. The others are still read, to know their echo.
    """

    def __init__(self, sample_rate: int, only: int | None = None) -> None:
        self._sample_rate, self._only = sample_rate, only
        self._context: Floats = np.empty((0, 0), np.float32)
        self._known: list[CrosstalkPath] = []
        self._grouper, self._finder = ChannelGrouper(), MixFinder()

    def split(self, window: Floats, channel_ids: Sequence[ChannelId] = ()) -> list[MaskedChannel]:
        """The channels that keep any frame of a window of shape (n_samples, n_channels).

        `channel_ids` are its columns. Without them, they are the channels of one audio track.
        """
        n_channels = window.shape[1]
        self._grouper.n_channels = max(self._grouper.n_channels, n_channels)
        if self._only is not None and self._only >= n_channels:
            return []  # a stream may gain it later
        if n_channels == 1:
            return [MaskedChannel(0, np.ascontiguousarray(window[:, 0]), None)]
        samples = np.ascontiguousarray(window.T)
        masks = self._masks(samples, channel_ids)
        return [
            MaskedChannel(key, samples[channel_of(key)], None if own.all() else own)
            for key, own in masks.items()
            if own.any()
        ]

    def groups(
        self, speech_s: Mapping[int, float], channel_ids: Sequence[ChannelId] = ()
    ) -> list[ChannelGroup]:
        """The records to make, given the seconds of speech found under each `MaskedChannel.key`."""
        channel_ids = channel_ids or [
            ChannelId(None, channel) for channel in range(self._grouper.n_channels)
        ]
        n_channels = 1 + max(each.channel for each in channel_ids)
        if self._only is not None and self._only >= n_channels:
            raise AudioError(none_numbered("channel", self._only, n_channels))
        return self._grouper.groups(speech_s, channel_ids, self._only)

    def _masks(self, samples: Floats, channel_ids: Sequence[ChannelId]) -> dict[int, Bools]:
        """The frames to keep under each key. `samples` has shape (n_channels, n_samples)."""
        n_frames = count_frames(samples.shape[1], self._sample_rate)
        context = self._context if len(self._context) == len(samples) else samples[:, :0]
        self._context = samples[:, -_CONTEXT_S * self._sample_rate :].copy()
        if all(np.array_equal(samples[0], other) for other in samples[1:]):
            self._grouper.count_identical(n_frames if samples[0].any() else 0)
            return {shared_key(0): np.ones(n_frames, bool)}
        if n_frames == 0:
            return {}
        channels = self._spectrograms(context, samples)
        paths = self._finder.redirect(channels, self._paths(channels), channel_ids)
        masks = own_masks(channels, paths)
        self._remember(paths, masks)
        self._grouper.count(channels, paths, masks)
        self._grouper.mixes = self._finder.mixes
        for mix in self._finder.mixes:  # its shared key is left for a stem that was its duplicate
            masks[mix] |= masks.pop(shared_key(mix), False)
        n_before = count_frames(context.shape[1], self._sample_rate)
        return {key: own[n_before : n_before + n_frames] for key, own in masks.items()}

    def _spectrograms(self, context: Floats, samples: Floats) -> dict[int, Spectrogram]:
        joined = np.concatenate([context, samples], axis=1, dtype=np.float32)
        joined /= max(joined.max(), -joined.min())
        n_short = -(-MIN_FRAMES * self._sample_rate // FRAMES_PER_S) - joined.shape[1]
        if n_short > 0:
            joined = np.pad(joined, ((0, 0), (0, n_short)))
        return {c: Spectrogram.of(row, self._sample_rate) for c, row in enumerate(joined)}

    def _paths(self, channels: dict[int, Spectrogram]) -> list[CrosstalkPath]:
        """This window's paths, and earlier ones that it gives too little audio to measure."""
        live = [c for c, channel in channels.items() if channel.level.any()]
        found = [path for a, b in combinations(live, 2) for path in find_paths(channels, a, b)]
        routes = {path.route for path in found}
        routes |= {(target, source, False) for source, target, is_echo in routes if not is_echo}
        return found + [path for path in self._known if path.route not in routes]

    def _remember(self, paths: list[CrosstalkPath], masks: dict[int, Bools]) -> None:
        """Keep every path, except between duplicates that now differ, as after an announcement."""
        self._known = [
            path
            for path in paths
            if path.kind is not CrosstalkKind.DUPLICATE
            or not (masks[path.source] | masks[path.target]).any()
        ]
