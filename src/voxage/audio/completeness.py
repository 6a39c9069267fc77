"""Whether a file holds all that its own structure promises. FFmpeg stops at a cut in silence."""

import av
from av.audio.stream import AudioStream
from av.container import InputContainer

from voxage.audio.byte_stream import ByteStream

_SIZE_SLACK_BYTES = 64  # some writers count the header twice
_DURATION_SLACK_S = 0.25  # declared durations include encoder delay and padding
_OGG_HEADER_BYTES = 27


def has_open_ended_header(head: bytes) -> bool:
    """Whether this is a WAV file whose writer could not go back to fill in the length."""
    return head.startswith(b"RIFF") and head[8:12] == b"WAVE" and _declared_bytes(head) is None


def is_cut_short(
    stream: ByteStream, container: InputContainer, sound: AudioStream, read_s: float
) -> bool:
    """Whether sound is missing from the end of a file that gave `read_s` seconds."""
    if (declared_bytes := _declared_bytes(stream.head)) is not None:
        return stream.ending()[0] < declared_bytes - _SIZE_SLACK_BYTES
    if stream.head.startswith(b"OggS"):
        return _ends_inside_a_page(stream.ending()[1])
    return read_s < _declared_s(container, sound) - _DURATION_SLACK_S


def _declared_bytes(head: bytes) -> int | None:
    """The size of a WAV, AVI or AIFF file, by its outer chunk."""
    if head.startswith(b"RF64"):
        return int.from_bytes(head[20:28], "little") + 8
    if not head.startswith((b"RIFF", b"RIFX", b"FORM")):
        return None
    size = int.from_bytes(head[4:8], "little" if head.startswith(b"RIFF") else "big")
    # Writers to a pipe put the largest size that they can, signed or unsigned, or a little less.
    is_placeholder = size == 0 or 0x7F00_0000 <= size <= 0x8000_1000 or size >= 0xFFFF_0000
    return None if is_placeholder else size + 8


def _ends_inside_a_page(tail: bytes) -> bool:
    """Whether the last Ogg page is shorter than its segment table says (RFC 3533, section 6)."""
    page = tail[max(tail.rfind(b"OggS\0"), 0) :]
    if len(page) < _OGG_HEADER_BYTES:
        return True
    body = _OGG_HEADER_BYTES + page[_OGG_HEADER_BYTES - 1]
    return len(page) < body + sum(page[_OGG_HEADER_BYTES:body])


def _declared_s(container: InputContainer, sound: AudioStream) -> float:
    """The duration in the header, or 0 where FFmpeg would only be guessing from the bit rate."""
    name = container.format.name.partition(",")[0]
    # An MP3 file has a start time only if it has a LAME tag, which also counts its frames.
    if name in ("flac", "mov", "wv", "tta", "ape") or (name == "mp3" and sound.start_time):
        return float((sound.duration or 0) * (sound.time_base or 0))
    if name == "matroska" and len(container.streams) == 1 and sound.duration is None:
        return ((container.duration or 0) - (container.start_time or 0)) / av.time_base
    return 0.0
