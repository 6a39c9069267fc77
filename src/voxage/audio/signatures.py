"""The few facts about a file's first and last bytes that FFmpeg does not pass on."""

_SIGNATURES = (
    *(b"RIFF", b"RIFX", b"RF64", b"FORM", b"fLaC", b"OggS", b"caff", b".snd", b"NIST_1A", b"#!AMR"),
    *(b"ID3\x02", b"ID3\x03", b"ID3\x04"),
    b"\x1a\x45\xdf\xa3",  # Matroska and WebM
)
_FIRST_ATOMS = (b"ftyp", b"moov", b"mdat", b"wide", b"free", b"skip")


def has_signature(head: bytes) -> bool:
    """Whether the file claims a common format, even if it is too damaged to open."""
    return head.startswith(_SIGNATURES) or is_mp4(head)


def is_mp4(head: bytes) -> bool:
    return head[4:8] in _FIRST_ATOMS


def is_wav(head: bytes) -> bool:
    return head[8:12] == b"WAVE"


def needs_seeking(head: bytes) -> bool:
    """Whether FFmpeg would read this wrongly from a pipe.

    MP4 and CAF may keep their index after the sound. The padding of an MP3 file with a frame
    count is only removed if the size is known. Live MP3 streams have no such count.
    """
    if head.startswith((b"ID3", b"\xff")):
        has_long_tag = head.startswith(b"ID3") and head[6:9] > b"\0\0\x18"  # 7 bits a byte: 3 kB
        return has_long_tag or b"Xing" in head or b"Info" in head
    return is_mp4(head) or head.startswith(b"caff")


def has_open_ended_header(head: bytes) -> bool:
    """Whether this is a WAV file whose writer could not go back to fill in the length."""
    return is_wav(head) and declared_bytes(head) is None


def declared_bytes(head: bytes) -> int | None:
    """The size of a WAV, AVI or AIFF file according to its outer chunk, if that is filled in."""
    if head.startswith((b"RF64", b"BW64")):
        size = int.from_bytes(head[20:28], "little")
        return size + 8 if 0 < size < 1 << 62 else None
    if not head.startswith((b"RIFF", b"RIFX", b"FORM")):
        return None
    size = int.from_bytes(head[4:8], "little" if head.startswith(b"RIFF") else "big")
    # Writers to a pipe put the largest size that they can, signed or unsigned, or a little less.
    is_placeholder = size == 0 or 0x7F00_0000 <= size <= 0x8000_1000 or size >= 0xFFFF_0000
    return None if is_placeholder else size + 8


def last_ogg_page(tail: bytes) -> bytes:
    return tail[tail.rfind(b"OggS\0") :]
