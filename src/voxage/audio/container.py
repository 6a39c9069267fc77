"""Open a stream of bytes with FFmpeg, as data that can refer to nothing outside itself."""

from itertools import islice
from typing import Any, cast

import av
from av.audio.stream import AudioStream
from av.container import InputContainer

from voxage.audio.blocks import check_shape
from voxage.audio.byte_stream import ByteStream
from voxage.audio.completeness import has_open_ended_header
from voxage.audio.headerless import RawFormat
from voxage.errors import AudioError

# Playlists, scripts that synthesise sound, and formats whose content lies in other files.
_INDIRECT = {"concat", "dash", "hls", "imf", "lavfi", "rtp", "rtsp", "sap", "sbg", "sdp", "vobsub"}
_DIRECT = {name for name in av.formats_available if "," not in name} - _INDIRECT
_OPTIONS = {
    # FFmpeg opens every other file and URL through a protocol, and none has this name.
    "protocol_whitelist": "none",
    "format_whitelist": ",".join(sorted(_DIRECT)),
}
# Formats that begin with a signature, which samples do not spell by chance.
_SIGNED = {"wav", "w64", "flac", "ogg", "mov", "matroska", "aiff", "au", "caf", "nistsphere", "amr"}
_SIGNED |= {"asf", "avi", "flv", "wv", "ape", "tta", "sox", "voc"}
_TRIAL_PACKETS = 24


def open_container(stream: ByteStream, raw: RawFormat | None) -> InputContainer:
    """Open by the header if there is one, and else as `raw`."""
    container = _open_by_content(stream, has_fallback=raw is not None)
    if container is None:
        if raw is None:
            raise AudioError(_why_unreadable(stream.head))
        container = _open(stream, raw.encoding, raw.demuxer_options())
    stream.stop_rewinding()
    return container


def format_of(container: InputContainer) -> str:
    """The demuxer's first name: `mov` for `mov,mp4,m4a,...`."""
    return container.format.name.partition(",")[0]


def sound_of(container: InputContainer) -> AudioStream:
    """The first audio stream that is marked as the default, or else the first."""
    streams = container.streams.audio
    if not streams:
        raise AudioError("the file has no sound track. Check that it is the one you meant.")
    default = av.stream.Disposition.default
    sound = next((stream for stream in streams if stream.disposition & default), streams[0])
    if sound.codec_context is None:
        raise AudioError("the sound is in a codec that FFmpeg cannot decode. Export it as WAV.")
    if sound.sample_rate:
        check_shape(sound.sample_rate, sound.channels)
    return sound


def _open(stream: ByteStream, name: str | None, options: dict[str, str]) -> InputContainer:
    stream.rewind()
    try:
        return av.open(
            cast(Any, stream),
            "r",
            format=name,
            container_options=_OPTIONS | options,
            metadata_errors="replace",
        )
    finally:
        stream.check()


def _open_by_content(stream: ByteStream, has_fallback: bool) -> InputContainer | None:
    options = {"ignore_length": "1"} if has_open_ended_header(stream.head) else {}
    try:
        container = _open(stream, None, options)
        name = format_of(container)
        if name in _SIGNED:
            return container
        with container:
            if not _starts_cleanly(container):
                return None
        return _open(stream, name, options)
    except av.FFmpegError:
        return None


def _starts_cleanly(container: InputContainer) -> bool:
    if not container.streams.audio:
        return False
    packets = islice(container.demux(sound_of(container)), _TRIAL_PACKETS)
    return sum(len(packet.decode()) for packet in packets) > 0


def _why_unreadable(head: bytes) -> str:
    return (
        "the file is not audio or video in a known format. If it is headerless audio, "
        "pass --encoding and --sample-rate."
    )
