"""Make files of any format in memory, and read them back whole."""

import io
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import soundfile

from voxage.audio import ReadOptions, Recording

RATE = 16000
DATA = Path(__file__).parents[1] / "data"
MAN, WOMAN = (soundfile.read(DATA / f"{n}.flac", dtype="float32")[0] for n in ("man", "woman"))
SPEECH = np.r_[MAN, WOMAN]

# The container, the encoder and a rate that it accepts.
FORMATS = {
    "wav": ("wav", "pcm_s16le", RATE),
    "flac": ("flac", "flac", RATE),
    "mp3": ("mp3", "libmp3lame", RATE),
    "m4a": ("mp4", "aac", RATE),
    "aac": ("adts", "aac", RATE),
    "alac": ("ipod", "alac", RATE),
    "opus": ("ogg", "libopus", RATE),
    "webm": ("webm", "libopus", RATE),
    "aiff": ("aiff", "pcm_s16be", RATE),
}


class Pipe:
    """A file object that can only be read, and that gives less than it is asked for."""

    def __init__(self, data):
        self.file = io.BytesIO(data)

    def read(self, size):
        return self.file.read(min(size, 3001))


def to_int16(samples):
    return np.rint(samples * 32768).astype(np.int16)


def encode(samples, container, codec, rate=RATE, options=None):
    """`samples` has shape (n,) or (n, 2), and is taken to be at `rate`."""
    layout = "mono" if samples.ndim == 1 else "stereo"
    frame = av.AudioFrame.from_ndarray(to_int16(samples).reshape(1, -1), "s16", layout)
    frame.sample_rate, frame.pts, file = rate, 0, io.BytesIO()
    with av.open(file, "w", container, container_options=options) as output:
        stream = output.add_stream(codec, rate, layout=layout)
        if codec == "libopus":
            stream.codec_context.options = {"compression_level": "0"}
        output.mux([*stream.encode(frame), *stream.encode(None)])
    return file.getvalue()


def mux(container, *tracks, video_s=0, options=None, in_turn=False):
    """A file of audio tracks, each an encoder and then (start_s, samples) for each stretch.

    With `in_turn`, the tracks are stored one after another, and not interleaved.
    """
    file, packets = io.BytesIO(), []
    options = (options or {}) | ({"max_interleave_delta": "1"} if in_turn else {})
    with av.open(file, "w", container, container_options=options) as output:
        if video_s:
            picture = output.add_stream("mpeg4", 2, width=32, height=32)
            frames = [av.VideoFrame(32, 32, "yuv420p") for _ in range(2 * video_s)]
            packets += [packet for frame in [*frames, None] for packet in picture.encode(frame)]
        for codec, *stretches in tracks:
            layout = "mono" if stretches[0][1].ndim == 1 else "stereo"
            stream = output.add_stream(codec, RATE, layout=layout, time_base=Fraction(1, RATE))
            packets += _stamped(stream, layout, stretches)
        output.mux(packets if in_turn else sorted(packets, key=lambda x: x.dts * x.time_base))
    return file.getvalue()


def _stamped(stream, layout, stretches):
    """One run of an encoder, whose packets are then moved to where their stretch begins."""
    samples = to_int16(np.concatenate([each for _, each in stretches]))
    packets = []
    for first in range(0, len(samples), 320):
        piece = samples[first : first + 320].reshape(1, -1)
        frame = av.AudioFrame.from_ndarray(piece, "s16", layout)
        frame.sample_rate, frame.pts, frame.time_base = RATE, first, Fraction(1, RATE)
        packets += stream.encode(frame)
    packets = [packet for packet in [*packets, *stream.encode(None)] if packet.size]
    firsts = np.cumsum([0, *(len(each) for _, each in stretches[:-1])])
    for packet in packets:
        index = max(np.searchsorted(firsts, packet.pts, "right") - 1, 0)
        packet.pts = packet.dts = (
            packet.pts + round(stretches[index][0] * RATE) - int(firsts[index])
        )
    return packets


def video(samples=None):
    return mux("matroska", *([] if samples is None else [("flac", (0, samples))]), video_s=2)


def by_soundfile(samples, container="WAV", subtype="PCM_16", rate=RATE):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, subtype, format=container)
    return file.getvalue()


def read(source, at_rate=RATE, **options):
    """All the samples, and the warning."""
    recording = Recording(source, ReadOptions(**options))
    return np.concatenate(list(recording.windows(at_rate, 7.3))), recording.warning


def samples_of(source, at_rate=RATE, **options):
    samples, warning = read(source, at_rate, **options)
    assert warning is None
    return samples[:, 0] if samples.shape[1] == 1 else samples


def likeness(a, b):
    n_samples = min(len(a), len(b))
    return np.corrcoef(a[:n_samples].ravel(), b[:n_samples].ravel())[0, 1]
