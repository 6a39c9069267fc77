"""Open a stream of bytes with FFmpeg, as data that can refer to nothing outside itself."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, BinaryIO, cast

import av
from av.audio.stream import AudioStream
from av.container import InputContainer

from voxage.audio.blocks import check_shape
from voxage.audio.byte_stream import ByteStream
from voxage.audio.headerless import RawFormat
from voxage.audio.signatures import has_open_ended_header, has_signature, is_mp4, is_wav
from voxage.errors import AudioError

# Playlists, scripts that synthesise sound, and formats whose content lies in other files.
_INDIRECT = {"concat", "dash", "hls", "imf", "lavfi", "rtp", "rtsp", "sap", "sbg", "sdp", "vobsub"}
# FFmpeg knows these by a byte or two, which headerless audio often has by chance.
_GUESSED = {"adp", "aea", "amrnb", "amrwb", "cdxl", "dsicin", "ea_cdata", "gsm", "idcin", "mm"}
_GUESSED |= {"g723_1", "g728", "lmlm4", "tiertexseq"}
# These begin with a signature, which samples do not spell by chance.
_SIGNED = {"wav", "w64", "flac", "ogg", "mov", "matroska", "aiff", "au", "caf", "nistsphere", "amr"}
_SIGNED |= {"asf", "avi", "flv", "wv", "ape", "tta", "sox", "voc"}
# These have only a sync word before each frame, so they must prove themselves by decoding.
_SYNCED = {"mp3", "aac", "loas", "ac3", "eac3", "dts", "mpeg", "mpegts"}
_TRIAL_PACKETS = 24

_ANY = ",".join(sorted({n for n in av.formats_available if "," not in n} - _INDIRECT - _GUESSED))
_COMMON = ",".join(sorted(_SIGNED | _SYNCED))
# Before version 19, PyAV refuses a file whose tags are not UTF-8 unless it is told otherwise.
_LENIENT_TAGS: dict[str, Any] = (
    {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
)


def open_container(stream: ByteStream, raw: RawFormat | None, looks_raw: bool) -> InputContainer:
    """Open by the content if it names a format, and else as `raw`."""
    container = _open_by_content(stream, suspect_raw=looks_raw or raw is not None)
    if container is None:
        if raw is None or has_signature(stream.head):
            raise AudioError(_why_unreadable(stream.head, looks_raw))
        try:
            container = _open(stream, raw.encoding, raw.demuxer_options())
        except av.FFmpegError as error:
            raise AudioError(f"the file is not {raw.encoding} audio. Check --encoding.") from error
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
    if sound.codec_context.sample_rate:
        check_shape(sound.codec_context.sample_rate, sound.codec_context.channels)
    return sound


def packets_of(container: InputContainer, sound: AudioStream) -> Iterator["av.Packet[Any]"]:
    """The packets that hold data. An empty one would tell the decoder that the sound has ended."""
    for packet in container.demux(sound):
        if packet.size:
            yield packet
        elif packet.dts is None and packet.pos is None:
            return  # PyAV's end marker; past it, it fails if a stream has appeared midway


def _open(stream: ByteStream, name: str | None, options: dict[str, str]) -> InputContainer:
    # FFmpeg opens every other file and URL through a protocol, and none is called "none".
    options = options | {"protocol_whitelist": "none"}
    stream.rewind()
    try:
        file = cast(BinaryIO, stream)
        opened = av.open(file, "r", name, container_options=options, **_LENIENT_TAGS)
        return cast(InputContainer, opened)
    finally:
        stream.check()


def _open_by_content(stream: ByteStream, suspect_raw: bool) -> InputContainer | None:
    options = _probing_options(stream.head, suspect_raw)
    try:
        container = _open(stream, None, options)
        name = format_of(container)
        if name in _SIGNED or (name in ("mpeg", "mpegts") and container.streams.video):
            return container
        with container:
            if not _starts_cleanly(container):
                return None
        return _open(stream, name, options)
    except av.FFmpegError:
        return None


def _probing_options(head: bytes, suspect_raw: bool) -> dict[str, str]:
    options = {"format_whitelist": _COMMON if suspect_raw else _ANY}
    if suspect_raw and not has_signature(head):
        options["formatprobesize"] = str(1 << 15)  # the default would hold up a live pipe
    if is_wav(head):
        # Searching PCM for a hidden codec takes longer than reading a short clip.
        options |= {"max_probe_packets": "1", "max_size": str(1 << 14)}
    if has_open_ended_header(head):
        options["ignore_length"] = "1"
    return options


def _starts_cleanly(container: InputContainer) -> bool:
    """Whether most of the first packets decode, and to one rate and layout."""
    if not container.streams.audio or container.streams.audio[0].codec_context is None:
        return False
    packets = list(islice(packets_of(container, container.streams.audio[0]), _TRIAL_PACKETS))
    n_bytes: Counter[tuple[int, int]] = Counter()
    for packet in packets:
        with suppress(av.FFmpegError):
            for frame in packet.decode()[:1]:
                n_bytes[frame.sample_rate, frame.layout.nb_channels] += packet.size
    return max(n_bytes.values(), default=0) > sum(packet.size for packet in packets) / 2


def _why_unreadable(head: bytes, looks_raw: bool) -> str:
    if is_mp4(head):
        return (
            "the file's MP4 index is missing or damaged, as when a recording or a copy is "
            "interrupted. Copy or export it again."
        )
    if has_signature(head):
        return "the file is damaged or cut short in its header. Copy or export it again."
    if looks_raw:
        return (
            "the file has no header to give its format. Pass --encoding and --sample-rate, "
            "such as --encoding s16le --sample-rate 8000."
        )
    if head.lstrip().startswith((b"#EXTM3U", b"ffconcat", b"[playlist]", b"v=0")):
        return "the file is a playlist, and those are never followed. Name the audio files instead."
    return (
        "the file is not audio in a known format. If it is headerless audio, "
        "pass --encoding and --sample-rate."
    )
