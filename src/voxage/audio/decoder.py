"""Decode a container's sound in blocks, from a given time on and past any damage."""

import math
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from itertools import chain
from typing import Any

import av
from av.audio.frame import AudioFrame
from av.container import InputContainer

from voxage.audio.blocks import Block
from voxage.audio.container import format_of, packets_of, sound_of
from voxage.audio.seeking import seek_before
from voxage.audio.timeline import Timeline

_JITTER_S = 0.1  # timestamps of healthy files wander by less
_FLAC_JITTER_S = 0.001
_MAX_GAP_S = 60.0  # a longer jump is taken for a new clock
_MAX_FRAMING_BYTES = 256
_MAX_READ_FAILURES = 100
_AMR_PAUSE_BYTES = 7


class Decoder:
    """Where timestamps show that sound is missing, silence keeps the rest in its place.

    Attributes
    ----------
    damaged_at_s : float or None
        The first damage found between `start_s` and `end_s`.
    """

    def __init__(self, container: InputContainer, start_s: float, end_s: float | None) -> None:
        self.sound = sound_of(container)
        self.damaged_at_s: float | None = None
        self._container = container
        self._start_s, self._end_s = start_s, math.inf if end_s is None else end_s
        self._timeline = Timeline()
        self.last_packet: av.Packet[Any] | None = None
        self._previous_packet: av.Packet[Any] | None = None
        self._has_lost_packet = False
        self._jitter_s = _FLAC_JITTER_S if format_of(container) == "flac" else _JITTER_S
        self.sound.codec_context.thread_count = 1
        if self.sound.codec_context.name == "flac":  # else a bad frame is played as loud noise
            self.sound.codec_context.options = {"err_detect": "crccheck+explode"}

    @property
    def position_s(self) -> float:
        return float(self._timeline.position_s)

    def blocks(self, should_seek: bool) -> Iterator[Block]:
        """Yield the sound from `start_s` or earlier, to its end."""
        frames = self._frames_after_seek() if should_seek else self._frames()
        tick_s, due_s = float(self.sound.time_base or 0), math.nan
        for frame in frames:
            pts = frame.pts
            time_s = due_s if pts is None else pts * tick_s
            if time_s - due_s > self._jitter_s or self._has_lost_packet:
                yield from self._bridge(time_s - due_s, frame)
            due_s = time_s + frame.samples / (frame.sample_rate or 1)
            yield from self._timeline.add(frame)
        yield from self._timeline.flush()

    def _frames(self) -> Iterator[AudioFrame]:
        decode = self.sound.codec_context.decode
        for packet in self._packets():
            try:
                yield from decode(packet)
            except av.FFmpegError:
                self._has_lost_packet = True
                if not self._is_comfort_noise(packet):
                    self._note_damage()

    def _packets(self) -> Iterator["av.Packet[Any] | None"]:
        """The sound's packets, then None to drain the decoder."""
        n_failures = 0
        while n_failures < _MAX_READ_FAILURES:
            with suppress(av.FFmpegError):
                for packet in packets_of(self._container, self.sound):
                    if n_failures:  # a failure that only the end follows is a trailing tag
                        self._note_damage()
                        n_failures = 0
                    self._previous_packet, self.last_packet = self.last_packet, packet
                    yield packet
                break
            n_failures += 1
        else:
            self._note_damage()
        yield None

    def _is_comfort_noise(self, packet: "av.Packet[Any] | None") -> bool:
        """AMR marks pauses with tiny packets, which are healthy but which FFmpeg refuses."""
        is_amr = self.sound.codec_context.name.startswith("amr")
        return is_amr and packet is not None and packet.size <= _AMR_PAUSE_BYTES

    def _bridge(self, gap_s: float, frame: AudioFrame) -> Iterator[Block]:
        if not self._has_lost_packet and self._gap_is_damage():
            self._note_damage(gap_s)
        self._has_lost_packet = False
        if 0 < gap_s <= _MAX_GAP_S:
            yield from self._timeline.add_silence(gap_s, like=frame)

    def _gap_is_damage(self) -> bool:
        """A recorder that pauses leaves a gap in time. Damage leaves one in the bytes too."""
        if format_of(self._container) in ("flac", "ogg"):
            return True
        before, after = self._previous_packet, self.last_packet
        if before is None or after is None or before.pos is None or after.pos is None:
            return False
        n_skipped = after.pos - before.pos - before.size
        return len(self._container.streams) == 1 and n_skipped > _MAX_FRAMING_BYTES

    def _note_damage(self, duration_s: float = 0.0) -> None:
        at_s = self.position_s
        if self.damaged_at_s is None and self._start_s - duration_s <= at_s < self._end_s:
            self.damaged_at_s = at_s

    def _frames_after_seek(self) -> Iterator[AudioFrame]:
        """Time counts from the first decoded sample, so decode one frame to learn its stamp."""
        frames, time_base = self._frames(), self.sound.time_base
        first = next(frames, None)
        if first is None or first.pts is None or not time_base:
            return chain([] if first is None else [first], frames)
        seek_before(self._container, self.sound, first.pts, self._start_s)
        frames = self._frames()
        landed = next((frame for frame in frames if frame.pts is not None), None)
        if landed is None:
            return frames
        n_skipped = round(((landed.pts or 0) - first.pts) * time_base * landed.sample_rate)
        self._timeline.restart_at(Fraction(n_skipped, landed.sample_rate))
        return chain([landed], frames)
