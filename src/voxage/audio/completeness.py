"""Whether a file holds all that its own structure promises. FFmpeg does not report a cut."""

import av
from av.audio.stream import AudioStream
from av.container import InputContainer

from voxage.audio.byte_stream import ByteStream
from voxage.audio.container import format_of
from voxage.audio.decoder import Decoder
from voxage.audio.signatures import declared_bytes, last_ogg_page

_SIZE_SLACK_BYTES = 64  # some writers count the header twice
_LOSSY_SLACK_S = 0.25  # declared durations may include the encoder's delay and padding
_EXACT_SLACK_S = 0.001
_OGG_HEADER_BYTES = 27
_MPEG1_KBPS = (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 0)
_MPEG2_KBPS = (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160, 0)


def is_cut_short(stream: ByteStream, container: InputContainer, decoder: Decoder) -> bool:
    """Whether sound is missing from a file that has been decoded to its end."""
    if (n_declared := declared_bytes(stream.head)) is not None:
        return stream.ending().n_bytes < n_declared - _SIZE_SLACK_BYTES
    if format_of(container) == "ogg":
        return not _is_whole(last_ogg_page(stream.ending().tail))
    if format_of(container) == "mp3" and decoder.last_packet is not None:
        frame = bytes(decoder.last_packet)
        if len(frame) < _mp3_frame_bytes(frame, decoder.sound.codec_context.sample_rate):
            return True
    return decoder.position_s < _least_duration_s(container, decoder.sound)


def _is_whole(page: bytes) -> bool:
    """Whether an Ogg page is as long as its segment table says (RFC 3533, section 6)."""
    if len(page) < _OGG_HEADER_BYTES:
        return False
    body = _OGG_HEADER_BYTES + page[_OGG_HEADER_BYTES - 1]
    return len(page) >= body + sum(page[_OGG_HEADER_BYTES:body])


def _mp3_frame_bytes(frame: bytes, sample_rate: int) -> int:
    """The length of a layer III frame by its header, less any padding byte; 0 for anything else."""
    if len(frame) < 3 or frame[0] != 0xFF or frame[1] & 0xE6 != 0xE2 or not sample_rate:
        return 0
    n_samples, kbps = (1152, _MPEG1_KBPS) if frame[1] & 0x08 else (576, _MPEG2_KBPS)
    return n_samples * kbps[frame[2] >> 4] * 1000 // (8 * sample_rate)


def _least_duration_s(container: InputContainer, sound: AudioStream) -> float:
    """What the header promises, or 0 where FFmpeg would be guessing from the bit rate."""
    name, is_pcm = format_of(container), sound.codec_context.name.startswith("pcm_")
    declared_s = float((sound.duration or 0) * (sound.time_base or 0))
    if name in ("flac", "wv", "tta", "ape") or (name in ("au", "caf", "nistsphere") and is_pcm):
        return declared_s - _EXACT_SLACK_S
    # An MP3 file has a start time only if it has a LAME tag, which also counts its frames.
    if name == "mov" or (name == "mp3" and sound.start_time):
        return declared_s - _LOSSY_SLACK_S
    if name == "matroska" and len(container.streams) == 1 and sound.duration is None:
        ticks = (container.duration or 0) - (container.start_time or 0)
        return ticks / av.time_base - _LOSSY_SLACK_S
    return 0.0
