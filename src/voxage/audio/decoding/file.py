"""From the bytes of an input to blocks: every part and every audio track, on one timeline."""

from collections.abc import Generator, Iterator
from fractions import Fraction
from itertools import count
from typing import TypeAlias

import av
from av.audio.stream import AudioStream
from av.container import InputContainer
from msgspec import Struct

from voxage.audio.blocks import Block, none_numbered
from voxage.audio.decoding.byte_stream import ByteStream, Encoded, open_bytes
from voxage.audio.decoding.completeness import promised_bytes
from voxage.audio.decoding.container import (
    SEEK_FROM_S,
    format_of,
    is_worth_seeking,
    lacking_codec,
    open_container,
    sphere_coding,
)
from voxage.audio.decoding.joined import split_parts
from voxage.audio.decoding.tracks import JITTER_S, MAX_GAP_S, Damage, Decoder, Input
from voxage.audio.decoding.wav import read_wav_header
from voxage.audio.options import ReadOptions, raw_format
from voxage.core.errors import AudioError

NO_AUDIO = "the file holds no audio that can be decoded. Copy or export it again."


class Tracks(Struct, frozen=True):
    """It comes before the blocks of each part."""

    decoded: tuple[int, ...]
    undecodable: tuple[int, ...] = ()
    skips_ahead: bool = False  # the blocks begin shortly before the start that was asked for


class Cut(Struct, frozen=True):
    """The file ends before it should."""

    at_s: float


Event: TypeAlias = Tracks | Block | Damage | Cut


def decode(
    source: Encoded, extension: str, options: ReadOptions, *, is_repeat: bool = False
) -> Generator[Event, None, None]:
    """Everything from the start in `options`, or from earlier, to the end.

    `is_repeat` says that the file has been read from a late start before, and so may be again.
    """
    with open_bytes(source) as stream:
        yield from _FileDecoder(extension, options, is_repeat).events(stream)


class _FileDecoder:
    def __init__(self, extension: str, options: ReadOptions, is_repeat: bool) -> None:
        self._extension, self._options, self._is_repeat = extension, options, is_repeat
        self._start_s = float(options.start_s or 0)
        self._end_s = Fraction(0)  # of the parts so far
        self._clock_s: Fraction | None = None  # what a transport stream's clock read at time 0
        self._numbers: dict[int, int] = {}  # of a transport stream's tracks, by id
        self._n_tracks = 0
        self._has_audio = self._is_cut = self._may_be_chunk = False
        self._failure: AudioError | None = None

    def events(self, stream: ByteStream) -> Iterator[Event]:
        for part in split_parts(stream, wants_to_seek=self._start_s > SEEK_FROM_S):
            # A chunk of WAV may carry the header of the whole, so only the last can be judged.
            if self._is_cut and not self._may_be_chunk:
                yield Damage(float(self._end_s))
            self._is_cut = False
            yield from self._part(part, is_whole=part is stream)
        if not self._has_audio:
            raise self._failure or AudioError(self._why_no_audio())
        if self._is_cut:
            yield Cut(float(self._end_s))

    def _part(self, part: ByteStream, is_whole: bool) -> Iterator[Event]:
        wav, raw = read_wav_header(part), raw_format(self._options, self._extension)
        n_promised, lacking = promised_bytes(part, wav), lacking_codec(part)
        try:
            container = open_container(part, raw, self._extension)
        except AudioError as error:
            self._failure = self._failure or error
            yield Damage(float(self._end_s))
            return
        with container:
            start_s, streams = self._start_of(container), self._number_tracks(container)
            usable = {n: audio for n, audio in streams.items() if audio.codec_context is not None}
            wanted = self._wanted(container, list(streams))
            chosen = {number: usable[number] for number in wanted if number in usable}
            may_seek = is_whole and len(chosen) == 1
            seeks = may_seek and self._should_seek(part, container, *chosen.values())
            yield Tracks(tuple(chosen), tuple(n for n in wanted if n not in chosen), seeks)
            lacks_codec = bool(wanted) and (not chosen or bool(sphere_coding(part.head)))
            # The track may come in a later part, whose place then depends on this one's length.
            if decoded := chosen or (usable if format_of(container) == "mpegts" else {}):
                decoder = Decoder(Input(part, container, wav, n_promised), decoded, start_s)
                for event in decoder.blocks(self._start_s if seeks else None):
                    part.check()
                    if chosen:
                        self._has_audio |= isinstance(event, Block)
                        yield event
                part.check()
                self._has_audio |= seeks
                self._end_s, self._is_cut = decoder.end_s, decoder.is_cut_short()
                self._may_be_chunk = wav is not None
                lacks_codec |= decoder.lacks_codec
            if lacks_codec:  # it matters only if nothing else can be read
                self._failure = self._failure or AudioError(lacking)

    def _wanted(self, container: InputContainer, numbers: list[int]) -> list[int]:
        is_lone = len(numbers) == 1 and format_of(container) != "mpegts"  # which may gain more
        if self._options.track is None or (is_lone and self._options.is_track_optional):
            return numbers
        return [number for number in numbers if number == self._options.track]

    def _should_seek(self, part: ByteStream, container: InputContainer, audio: AudioStream) -> bool:
        # FFmpeg finds a place in MP3 by walking there, which is slow to do for each of many clips.
        if self._is_repeat and format_of(container) == "mp3":
            return False
        return is_worth_seeking(part, container, audio, self._start_s)

    def _start_of(self, container: InputContainer) -> Fraction:
        """A part follows the last at once, unless a transport stream's clock has run on."""
        if format_of(container) != "mpegts" or container.start_time is None:
            return self._end_s
        start_s, reading_s = self._end_s, Fraction(container.start_time, av.time_base)
        if self._clock_s is not None:
            gap_s = reading_s - self._clock_s - start_s
            start_s += gap_s if JITTER_S < gap_s <= MAX_GAP_S else 0
        self._clock_s, self._end_s = reading_s - start_s, start_s
        return start_s

    def _number_tracks(self, container: InputContainer) -> dict[int, AudioStream]:
        """A transport stream's track keeps its number, and a new one takes a vacant one."""
        streams = container.streams.audio
        numbers = list(range(len(streams)))
        if format_of(container) == "mpegts":
            kept = {s.id: self._numbers[s.id] for s in streams if s.id in self._numbers}
            vacant = (number for number in count() if number not in kept.values())
            numbers = [kept[s.id] if s.id in kept else next(vacant) for s in streams]
            self._numbers = {audio.id: n for n, audio in zip(numbers, streams, strict=True)}
        self._n_tracks = max([self._n_tracks, *(number + 1 for number in numbers)])
        return dict(zip(numbers, streams, strict=True))

    def _why_no_audio(self) -> str:
        if not self._n_tracks:
            return "the file has no audio track. Check that it is the one you meant."
        if (self._options.track or 0) >= self._n_tracks:
            return none_numbered("track", self._options.track, self._n_tracks)
        return NO_AUDIO
