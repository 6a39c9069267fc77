"""Where the samples of a WAV file really end.

A recorder that is killed leaves a header that counts too few, and files that are laid end to end
each count only their own. FFmpeg stops where the first header says.
"""

import re
import zlib
from typing import Literal

from msgspec import Struct

from voxage.audio.decoding.byte_stream import ByteStream
from voxage.audio.decoding.signatures import declared_bytes, id3_bytes, is_placeholder

WAV_START = re.compile(rb"R(?:IFF|IFX|F64)....WAVE", re.DOTALL)

_MAX_CHUNKS = 256
_MAX_CHUNK_BYTES = 1 << 26  # of a chunk that is not samples; a pipe holds it in memory
_STRAY_BYTES = 512  # so few after the samples are padding or a short tag
_JUNK_BYTES = 1 << 16  # so many are looked at to tell junk from samples
_CHUNK_NAME = re.compile(rb"[A-Za-z_][\w ]{3}")
_USUAL_CHUNKS = (b"LIST", b"id3 ", b"ID3 ", b"cue ", b"bext", b"iXML", b"JUNK", b"smpl", b"_PMX")
# APE with its header or from its first item, Lyrics3, XML, JPEG and PNG.
_OTHER_TAG = re.compile(
    rb"\0*(?:APETAGEX|...\0[\0-\x06]\0\0\0[A-Z][A-Za-z ()]{3,}\0|LYRICSBEGIN|<\?xml"
    rb"|\xff\xd8\xff(?:[\xe0-\xef]..(?:JFIF|Exif)|\xdb\0[\x43\x84])|\x89PNG\r\n)",
    re.DOTALL,
)
_PLAIN_CODECS = (1, 3, 6, 7, 0xFFFE)  # integers, floats, A-law, mu-law, and the extensible format


class WavHeader(Struct, frozen=True):
    """Positions count from the start of the stream. An end that was left open is None."""

    byte_order: Literal["little", "big"]
    codec: int
    block_bytes: int
    samples_start: int
    samples_end: int | None
    file_end: int | None


class TrailingData(Struct, frozen=True):
    """What follows the samples that a header counts, past any tags. At the end, there is none."""

    kind: Literal["samples", "file", "junk"]
    start: int


def read_wav_header(stream: ByteStream, origin: int = 0) -> WavHeader | None:
    """None unless a WAV file begins at `origin`, and its chunks lead to its samples."""
    head = stream.at(origin, 36)
    if head[8:12] != b"WAVE":
        return None
    order: Literal["little", "big"] = "big" if head.startswith(b"RIFX") else "little"
    position, layout, n_declared = origin + 12, b"", declared_bytes(head)
    for _ in range(_MAX_CHUNKS):
        chunk = stream.at(position, 24)
        size = int.from_bytes(chunk[4:8], order)
        if chunk.startswith(b"data"):
            if head[12:16] == b"ds64":
                size = int.from_bytes(head[28:36], "little")
            is_open = is_placeholder(size) or size >= 1 << 62
            return WavHeader(
                order,
                codec=int.from_bytes(layout[:2], order),
                block_bytes=int.from_bytes(layout[12:14], order),
                samples_start=position + 8,
                samples_end=None if is_open else position + 8 + size,
                file_end=n_declared and origin + n_declared,
            )
        if len(chunk) < 8 or size > _MAX_CHUNK_BYTES:
            break
        layout = chunk[8:] if chunk.startswith(b"fmt ") else layout
        position += 8 + size + size % 2
    return None


def is_true_to_header(stream: ByteStream, header: WavHeader) -> bool:
    """Whether the header counts all the samples of a file that can be sought in."""
    end = header.samples_end
    if end is None or end == header.samples_start or not stream.at(end - 1, 1):
        return False
    return find_trailing_data(stream, header, end) is None


def find_trailing_data(stream: ByteStream, header: WavHeader, end: int) -> TrailingData | None:
    """Samples can look like a chunk, so an unusual one counts only if it leads to another."""
    position = tags_end = end
    n_stray = _STRAY_BYTES if end > header.samples_start else 1
    for _ in range(_MAX_CHUNKS):
        near = stream.at(position, _STRAY_BYTES + 12)
        if (found := WAV_START.search(near)) and found.start() <= 1:
            return TrailingData("file", position + found.start())
        # A byte of padding follows a chunk of odd size, if its writer knew that it should.
        n_pad = int(near.startswith(b"\0") or near.startswith(_USUAL_CHUNKS, 1))
        if n_bytes := _tag_bytes(near[n_pad:], header):
            position += n_pad + n_bytes
            position += n_bytes % 2 and stream.at(position, 1) == b"\0"
            if near.startswith((*_USUAL_CHUNKS, b"ID3", b"TAG"), n_pad):
                tags_end = position
            if position == tags_end or stream.at(position - 1, 1):
                continue
        elif found and found.start() <= n_stray:
            return TrailingData("file", position + found.start())
        elif len(near) <= n_stray:
            return None
        elif end > header.samples_start and _is_junk(stream.at(position, _JUNK_BYTES), header):
            return TrailingData("junk", position)
        if end < tags_end < (header.file_end or 0) <= tags_end + _MAX_CHUNK_BYTES:
            position = tags_end = header.file_end or 0  # the tags are malformed, but counted
        else:
            break
    return TrailingData("samples", tags_end)


def _tag_bytes(data: bytes, header: WavHeader) -> int:
    """The length of the chunk or ID3 tag that `data` seems to begin with, or 0."""
    size = int.from_bytes(data[4:8], header.byte_order)
    if n_bytes := id3_bytes(data):
        return n_bytes
    if _CHUNK_NAME.match(data) and size <= _MAX_CHUNK_BYTES:
        return 8 + size
    return 128 if data.startswith(b"TAG") else 0


def _is_junk(rest: bytes, header: WavHeader) -> bool:
    """Whether the bytes after the counted samples are a tag, or can hold no speech."""
    if _OTHER_TAG.match(rest):
        return True
    rest = WAV_START.split(rest, 1)[0]
    if len(rest) == _JUNK_BYTES:  # speech may follow
        return False
    if header.codec in _PLAIN_CODECS and len(zlib.compress(rest, 1)) > len(rest):
        return True  # such samples always compress a little
    # Text or filler. In every coding, speech soon has bytes that UTF-8 does not allow.
    text = rest.strip(b"\0\xfe\xff")
    return text.decode(errors="ignore").encode() == text
