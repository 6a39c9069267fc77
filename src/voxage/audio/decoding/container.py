"""Open a stream of bytes with FFmpeg, and seek in it where seeking is exact to the sample.

The bytes are only data: they can refer to no other file, and to nothing on the network.
"""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, BinaryIO, cast

import av
from av.audio.stream import AudioStream
from av.container import InputContainer

from voxage.audio.decoding.byte_stream import ByteStream
from voxage.audio.decoding.signatures import (
    OGG_START,
    fragment_of,
    has_mp3_frames,
    has_signature,
    id3_bytes,
    is_mp4,
    is_wav,
)
from voxage.audio.decoding.wav import read_wav_header
from voxage.audio.options import MEDIA_SUFFIXES, PCM_ENCODINGS, RawFormat, looks_headerless
from voxage.core.errors import AudioError, option

# Playlists, scripts that synthesise audio, and formats whose content lies in other files.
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
_LONGEST_MP3_FRAME_BYTES = 1441
_FRAGMENT_BYTES = 1 << 18  # where a fragment shows its format, even between frames of video
_SPHERE_CODING = re.compile(rb"NIST_1A.*?\nsample_coding -s\d+ ([\w,.-]{1,60})", re.DOTALL)

_ANY = ",".join(sorted({n for n in av.formats_available if "," not in n} - _INDIRECT - _GUESSED))
_COMMON = ",".join(sorted(_SIGNED | _SYNCED))
# Before version 19, PyAV refuses a file whose tags are not UTF-8 unless it is told otherwise.
_LENIENT_TAGS: dict[str, Any] = (
    {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
)

# In these, a timestamp names the very sample. Matroska rounds to milliseconds.
_EXACT_FORMATS = {"wav", "w64", "aiff", "au", "caf", "nistsphere", "flac", "ogg", "mov", "mp3"}
_EXACT_FORMATS |= set(PCM_ENCODINGS)
_EXACT_CODECS = ("pcm_", "flac", "alac", "opus", "aac", "mp3")
SEEK_FROM_S = 10.0
_RUN_UP_S = 2.0  # a lossy decoder needs the frames before the start to settle
_PADDING_FRAMES = 4
_MAX_TIMESTAMP = 1 << 62


def open_container(stream: ByteStream, raw: RawFormat | None, extension: str) -> InputContainer:
    """Open by the content if it names a format, and else as `raw`."""
    container = _open_by_content(stream, looks_headerless(extension) or raw is not None)
    if container is None:
        if raw is None or has_signature(stream.head) or fragment_of(stream.head):
            raise AudioError(_why_unreadable(stream, extension))
        try:
            container = _open(stream, raw.encoding, raw.demuxer_options())
        except av.FFmpegError as error:
            cause = f"the file is not {raw.encoding} audio. Check {option('encoding')}."
            raise AudioError(cause) from error
    stream.stop_rewinding()
    return container


def format_of(container: InputContainer) -> str:
    """The demuxer's first name: `mov` for `mov,mp4,m4a,...`."""
    return container.format.name.partition(",")[0]


def has_video(container: InputContainer) -> bool:
    """Cover art does not count."""
    cover = av.stream.Disposition.attached_pic
    return any(not stream.disposition & cover for stream in container.streams.video)


def lacking_codec(stream: ByteStream) -> str:
    """What to say of audio for which FFmpeg has no decoder, with any name that its header gives."""
    codec, remedy = "a codec that", "Export it as WAV."
    if coding := sphere_coding(stream.head):
        codec, remedy = f"the coding {coding}, which", "Convert it with sph2pipe -f wav."
    elif header := read_wav_header(stream):
        codec = f"WAV codec {header.codec:#06x}, which"
    return f"the audio is in {codec} FFmpeg cannot decode. {remedy}"


def sphere_coding(head: bytes) -> str | None:
    """How a NIST SPHERE file is compressed, if it is: `ulaw,embedded-shorten-v2.00`."""
    found = _SPHERE_CODING.match(head)
    return found[1].decode() if found and re.search(rb"short|embedded", found[1]) else None


def packets_of(container: InputContainer, *streams: AudioStream) -> Iterator["av.Packet[Any]"]:
    """The packets that hold data. An empty one would tell the decoder that the audio has ended."""
    for packet in container.demux(*streams):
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
    options = _probing_options(stream, suspect_raw)
    try:
        is_mp3 = not suspect_raw and stream.seekable() and _is_plainly_mp3(stream)
        container = _open(stream, "mp3" if is_mp3 else _plain_format(stream.head), options)
        name = format_of(container)
        if is_mp3 or name in _SIGNED or (name in ("mpeg", "mpegts") and container.streams.video):
            return container
        with container:
            if not _starts_cleanly(container):
                return None
        return _open(stream, name, options)
    except av.FFmpegError:
        return None


def _probing_options(stream: ByteStream, suspect_raw: bool) -> dict[str, str]:
    head = stream.head
    options = {"format_whitelist": _COMMON if suspect_raw else _ANY}
    if suspect_raw and not has_signature(head):
        options["formatprobesize"] = str(1 << 15)  # the default would hold up a live pipe
    if is_wav(head):
        # Searching PCM for a hidden codec takes longer than reading a short clip.
        options |= {"max_probe_packets": "1", "max_size": str(1 << 14)}
        if not stream.seekable():  # `split_parts` has ended it where its samples really end
            options["ignore_length"] = "1"
    return options


def _plain_format(head: bytes) -> str | None:
    """Naming a format spares a probe by each of FFmpeg's demuxers, which doubles an opening."""
    if head.startswith(b"RIFF") and is_wav(head):
        return "wav"
    return "ogg" if head.startswith(OGG_START) else None


def _is_plainly_mp3(stream: ByteStream) -> bool:
    """Following its frames' headers is far quicker than probing, a trial and a second opening."""
    start, n_bytes = id3_bytes(stream.head), _TRIAL_PACKETS * _LONGEST_MP3_FRAME_BYTES
    is_likely = has_mp3_frames(stream.at(start, 3), 1)
    return is_likely and has_mp3_frames(stream.at(start, n_bytes), _TRIAL_PACKETS)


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


def _why_unreadable(stream: ByteStream, extension: str) -> str:
    head = stream.head
    if sphere_coding(head):
        return lacking_codec(stream)
    is_headed = has_signature(head) and not head.startswith(b"OggS")  # as each of its pages does
    if not is_headed and (name := fragment_of(stream.at(0, _FRAGMENT_BYTES))):
        return (
            f"the file is a piece of {name} whose start is missing, and with it the header. "
            "Join it to the pieces that were recorded before it."
        )
    if is_mp4(head):
        return (
            "the file's MP4 index is missing or damaged, as when a recording or a copy is "
            "interrupted. Copy or export it again."
        )
    if head[8:12] == b"AIFC":
        return "the file's header is damaged, or names a codec that FFmpeg lacks. Export it as WAV."
    if has_signature(head):
        return "the file is damaged or cut short in its header. Copy or export it again."
    settings = f"{option('encoding')} and {option('sample_rate')}"
    if looks_headerless(extension):
        example = f"{option('encoding', 's16le')} and {option('sample_rate', 8000)}"
        return f"the file has no header to give its format. Pass {settings}, such as {example}."
    if head.startswith(b"\x1f\x8b\x08"):
        return "the file is compressed with gzip. Unpack it."
    if head.lstrip().startswith((b"#EXTM3U", b"ffconcat", b"[playlist]", b"v=0")):
        return "the file is a playlist, and those are never followed. Name the audio files instead."
    if extension.lower() in MEDIA_SUFFIXES - {".wav"}:  # bare samples are often called .wav
        return (
            "the file is not audio in a known format, or its start is missing. "
            "Copy or export it again."
        )
    return f"the file is not audio in a known format. If it is headerless audio, pass {settings}."


def is_worth_seeking(
    stream: ByteStream, container: InputContainer, audio: AudioStream, start_s: float
) -> bool:
    name, codec = format_of(container), audio.codec_context.name
    if start_s <= SEEK_FROM_S or not stream.seekable():
        return False
    if name == "mov" and not codec.startswith(("pcm_", "alac")) and not _is_evenly_timed(audio):
        return False
    return name in _EXACT_FORMATS and codec.startswith(_EXACT_CODECS)


def seek_before(
    container: InputContainer, audio: AudioStream, first_pts: int, start_s: float
) -> None:
    """Go to a little before `start_s` into the track. The next timestamp gives the place."""
    ticks_per_s = 1 / float(audio.time_base or 1)
    target = min(start_s * ticks_per_s, _MAX_TIMESTAMP)
    is_length_guessed = format_of(container) == "mp3" and not audio.start_time
    if audio.duration and not is_length_guessed:
        target = min(target, audio.duration)
    with suppress(av.FFmpegError):
        container.seek(first_pts + max(0, round(target - _RUN_UP_S * ticks_per_s)), stream=audio)


def _is_evenly_timed(audio: AudioStream) -> bool:
    """Whether the frames add up to the duration. Joining files without re-encoding breaks that."""
    frame_size = audio.codec_context.frame_size
    n_declared = (
        float((audio.duration or 0) * (audio.time_base or 0)) * audio.codec_context.sample_rate
    )
    return abs(audio.frames * frame_size - n_declared) < _PADDING_FRAMES * frame_size
