"""Decode a container's audio tracks in one pass, from a given time on and past any damage."""

import math
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from fractions import Fraction
from typing import Any, cast

import av
import numpy as np
from av.audio.frame import AudioFrame
from av.audio.stream import AudioStream
from av.container import InputContainer
from msgspec import Struct
from numpy.typing import NDArray

from voxage.audio.blocks import BLOCK_SAMPLES, Block, check_shape, to_float32
from voxage.audio.decoding import completeness
from voxage.audio.decoding.byte_stream import ByteStream
from voxage.audio.decoding.container import (
    SEEK_FROM_S,
    format_of,
    has_video,
    packets_of,
    seek_before,
)
from voxage.audio.decoding.signatures import ID3_HEADER, id3_bytes
from voxage.audio.decoding.wav import WavHeader

JITTER_S = 0.1  # timestamps of healthy files wander by less
MAX_GAP_S = 60.0  # a longer jump is taken for a new clock, unless it is plainly a pause

_FLAC_JITTER_S = 0.001
_MAX_PAUSE_S = 3600.0  # where no declared duration bounds it
_MAX_DECLARED_PAUSE_S = 86400.0
_STEADY_CLOCKS = {"mov", "matroska", "ogg", "avi", "asf"}
_MAX_READ_FAILURES = 100
_RECENT_PACKETS = 32
_AMR_PAUSE_BYTES = 7
_ALIGNMENT_BYTES = 8  # some writers count the padding of a chunk among its samples

_DTYPES = {"u8": "u1", "s16": "i2", "s32": "i4", "s64": "i8", "flt": "f4", "dbl": "f8"}


class Damage(Struct, frozen=True):
    """Where audio could not be read, and how much of it, if that is known."""

    at_s: float
    duration_s: float = 0.0


class Input(Struct, frozen=True):
    """An open container, with what its bytes say that FFmpeg does not."""

    stream: ByteStream
    container: InputContainer
    wav: WavHeader | None
    n_promised_bytes: int | None


class Timeline:
    """Gathers one track's small decoded frames into large blocks, and counts their time.

    Frames wait in FFmpeg's own queue, as converting each costs more than decoding it.
    """

    def __init__(self, track: int, start_s: Fraction) -> None:
        self._track = track
        self._queue = av.AudioFifo()
        self._queued_from_s = start_s

    @property
    def position_s(self) -> Fraction:
        """Where the next frame will begin."""
        n_queued = self._queue.samples
        return self._queued_from_s + (n_queued and Fraction(n_queued, self._queue.sample_rate))

    def add(self, frame: AudioFrame) -> list[Block]:
        """Take a frame, and return the blocks that are now complete."""
        frame.pts = None  # the queue would insist on continuous timestamps
        try:
            self._queue.write(frame)
        except ValueError:  # the rate, layout or sample format has changed
            finished = self.flush()
            self._queue = av.AudioFifo()
            self._queue.write(frame)
            return finished
        return self.flush() if self._queue.samples >= BLOCK_SAMPLES else []

    def skip(self, duration_s: float, like: AudioFrame) -> list[Block]:
        """Leave a gap of whole samples, and return the blocks before it."""
        finished, rate = self.flush(), like.sample_rate
        check_shape(rate, like.layout.nb_channels)
        self._queued_from_s += Fraction(round(duration_s * rate), rate)
        return finished

    def restart_at(self, position_s: Fraction) -> None:
        """Drop what is waiting, and go on from another place."""
        self._queue.read()
        self._queued_from_s = position_s

    def flush(self) -> list[Block]:
        frame = self._queue.read()
        if frame is None:
            return []
        check_shape(frame.sample_rate, frame.layout.nb_channels)
        return [self._place(_samples_of(frame), frame.sample_rate)]

    def _place(self, samples: NDArray[Any], sample_rate: int) -> Block:
        block = Block(to_float32(samples), sample_rate, self._queued_from_s, self._track)
        self._queued_from_s = block.end_s
        return block


def _samples_of(frame: AudioFrame) -> NDArray[Any]:
    """Shape (n_samples, n_channels). PyAV's `to_ndarray` lacks 64-bit integers."""
    dtype = _DTYPES[frame.format.packed.name]
    n_values = frame.samples * (1 if frame.format.is_planar else frame.layout.nb_channels)
    planes = [np.frombuffer(cast(bytes, plane), dtype, n_values) for plane in frame.planes]
    return planes[0].reshape(frame.samples, -1) if len(planes) == 1 else np.stack(planes, axis=1)


class Decoder:
    """Blocks are placed by their timestamps, so a pause or a loss is a gap between two of them.

    `streams` are the tracks to decode, by number, and `start_s` is where the container begins.
    """

    def __init__(
        self, opened: Input, streams: Mapping[int, AudioStream], start_s: Fraction
    ) -> None:
        self._input = opened
        self._tracks = {
            audio.index: _TrackDecoder(opened, audio, Timeline(number, start_s))
            for number, audio in streams.items()
        }
        self._last_packet: av.Packet[Any] | None = None

    @property
    def end_s(self) -> Fraction:
        """Of the audio so far."""
        return max(track.timeline.position_s for track in self._tracks.values())

    @property
    def lacks_codec(self) -> bool:
        """Whether FFmpeg has said that it does not implement what a track needs."""
        return any(track.lacks_codec for track in self._tracks.values())

    def blocks(self, seek_s: float | None) -> Iterator[Block | Damage]:
        """Yield the audio to its end. Only a lone track can be sought in, to before `seek_s`."""
        if seek_s is not None:
            (track,) = self._tracks.values()
            opening = list(self._decode(until_placed=track))
            if not track.seek(seek_s):
                yield from opening
        yield from self._decode()
        for track in self._tracks.values():
            yield from track.decode(None)
            yield from track.timeline.flush()

    def is_cut_short(self) -> bool:
        """Whether audio is missing from a file that has been decoded to its end."""
        stream, container = self._input.stream, self._input.container
        if completeness.ends_midway(stream, container, self._last_packet):
            return True
        if self._input.n_promised_bytes is not None:
            return completeness.lacks_bytes(stream, self._input.n_promised_bytes)
        return any(
            track.duration_s < completeness.least_duration_s(stream, container, track.audio)
            for track in self._tracks.values()
        )

    def _decode(self, until_placed: "_TrackDecoder | None" = None) -> Iterator[Block | Damage]:
        streams, n_failures = [track.audio for track in self._tracks.values()], 0
        while n_failures < _MAX_READ_FAILURES:
            with suppress(av.FFmpegError):
                for packet in packets_of(self._input.container, *streams):
                    track, self._last_packet = self._tracks[packet.stream_index], packet
                    if n_failures:  # a failure that only the end follows is a trailing tag
                        yield Damage(float(track.timeline.position_s))
                        n_failures = 0
                    if done := track.decode(packet):
                        yield from done
                    if until_placed and until_placed.is_placed:
                        return
                return
            n_failures += 1
        yield Damage(float(self.end_s))


class _TrackDecoder:
    def __init__(self, opened: Input, audio: AudioStream, timeline: Timeline) -> None:
        self.audio, self.timeline = audio, timeline
        self.is_placed = self.lacks_codec = False
        self._input, self._format = opened, format_of(opened.container)
        self._codec, self._tick_s = audio.codec_context, float(audio.time_base or 0)
        self._jitter_s = _FLAC_JITTER_S if self._format == "flac" else JITTER_S
        self._first_pts: int | None = None
        self._first_s = timeline.position_s
        self._due_s = math.nan  # by the file's clock
        self._is_landing = self._has_lost_packet = False
        self._recent: deque[av.Packet[Any]] = deque(maxlen=_RECENT_PACKETS)
        self._tag_end = self._gap_position = 0
        if self._codec.sample_rate:
            check_shape(self._codec.sample_rate, self._codec.channels)
        self._codec.thread_count = 1
        if self._codec.name == "flac":  # else a bad frame is played as loud noise
            self._codec.options = {"err_detect": "crccheck+explode"}

    @property
    def duration_s(self) -> float:
        return float(self.timeline.position_s - self._first_s)

    def decode(self, packet: "av.Packet[Any] | None") -> list[Block | Damage]:
        """What this packet completes. None drains the decoder."""
        done: list[Block | Damage] = []
        if packet is not None:
            self._recent.append(packet)
        try:
            frames = self._codec.decode(packet)
        except av.FFmpegError as error:
            self.lacks_codec |= isinstance(error, av.error.PatchWelcomeError)
            salvaged, self._has_lost_packet = self._salvage(packet), True
            if salvaged is None:
                return [Damage(float(self.timeline.position_s))]
            frames = salvaged
        for frame in frames:
            pts = frame.pts
            if not self.is_placed:
                self._place_first(frame)
            elif self._is_landing:
                if pts is None:
                    continue
                self._land(frame, pts)
            time_s = self._due_s if pts is None else pts * self._tick_s
            if time_s - self._due_s > self._jitter_s or self._has_lost_packet:
                done += self._bridge(time_s, frame)
            self._due_s = time_s + frame.samples / (frame.sample_rate or 1)
            done += self.timeline.add(frame)
        return done

    def seek(self, start_s: float) -> bool:
        """Whether it did. Time counts from the first sample, so that must have been decoded."""
        into_s = start_s - float(self._first_s)
        if self._first_pts is None or not self._tick_s or into_s <= SEEK_FROM_S:
            return False
        seek_before(self._input.container, self.audio, self._first_pts, into_s)
        self.timeline.restart_at(self._first_s)
        self._is_landing, self._due_s = True, math.nan
        return True

    def _land(self, frame: AudioFrame, pts: int) -> None:
        check_shape(rate := frame.sample_rate, frame.layout.nb_channels)
        n_skipped = round((pts - (self._first_pts or 0)) * (self.audio.time_base or 0) * rate)
        self.timeline.restart_at(self._first_s + Fraction(n_skipped, rate))
        self._is_landing = False

    def _place_first(self, frame: AudioFrame) -> None:
        """Audio that plays with a picture or with other tracks may begin after them."""
        container, self._first_pts, self.is_placed = self._input.container, frame.pts, True
        has_others = len(container.streams.audio) > 1
        if frame.pts is not None and container.start_time is not None:
            time_s = frame.pts * self._tick_s
            lead_s = time_s - container.start_time / av.time_base
            is_late = lead_s > 0 if has_others else lead_s > JITTER_S and has_video(container)
            if is_late and self._could_pause(lead_s, time_s):
                self.timeline.skip(lead_s, like=frame)
        self._first_s = self.timeline.position_s

    def _bridge(self, time_s: float, frame: AudioFrame) -> Iterator[Block | Damage]:
        gap_s, is_pause = time_s - self._due_s, not self._has_lost_packet
        self._has_lost_packet = False
        stream, container = self._input.stream, self._input.container
        if not is_pause and self._format == "mpegts" and not math.isnan(gap_s):
            yield Damage(float(self.timeline.position_s))
        if is_pause and completeness.gap_is_damage(
            stream, container, self._recent, self._gap_position
        ):
            is_pause = False
            yield Damage(float(self.timeline.position_s), gap_s)
        self._gap_position = self._recent[-1].pos or 0
        is_pause = is_pause and self._format in _STEADY_CLOCKS and self._could_pause(gap_s, time_s)
        if is_pause or 0 < gap_s <= MAX_GAP_S:
            yield from self.timeline.skip(gap_s, like=frame)

    def _could_pause(self, gap_s: float, until_s: float) -> bool:
        """A garbled timestamp must not become days of silence."""
        container = self._input.container
        if self._format not in ("mov", "matroska") or not container.duration:
            return gap_s <= _MAX_PAUSE_S
        if self._format == "matroska" and self.audio.duration:  # a guess from the bit rate
            return gap_s <= _MAX_PAUSE_S
        last_s = (max(container.start_time or 0, 0) + container.duration) / av.time_base
        return gap_s <= MAX_GAP_S or (until_s <= last_s and gap_s <= _MAX_DECLARED_PAUSE_S)

    def _salvage(self, packet: "av.Packet[Any] | None") -> list[AudioFrame] | None:
        """The audio of a packet that FFmpeg refuses although it is healthy. None if it is not."""
        if packet is None:
            return None
        if self._codec.name.startswith("amr"):  # tiny packets mark pauses
            return [] if packet.size <= _AMR_PAUSE_BYTES else None
        if self._format == "mpegts":  # it may change in mid-frame, so `_bridge` judges one loss
            return None if self._has_lost_packet else []
        if self._format in ("mp3", "aac"):
            return [] if self._is_tag(packet) else None
        if self._format in ("aiff", "w64") and packet.size < _ALIGNMENT_BYTES:
            return []
        block_bytes = self._input.wav.block_bytes if self._input.wav else 0
        if block_bytes and (n_spare := packet.size % block_bytes):  # a pad byte, or half a sample
            with suppress(av.FFmpegError):
                whole = bytes(packet)[:-n_spare]
                return self._codec.decode(av.Packet(whole)) if whole else []
        return None

    def _is_tag(self, packet: "av.Packet[Any]") -> bool:
        """Files that were joined have tags between their frames, with pictures in them."""
        data, position = bytes(packet), packet.pos or 0
        if found := ID3_HEADER.search(data):
            self._tag_end = position + found.start() + id3_bytes(data[found.start() :])
        is_padding = not data.strip(b"\0")
        return is_padding or position < self._tag_end or data.startswith((b"TAG", b"APETAGEX"))
