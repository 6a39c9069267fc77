"""Make files of any format in memory, and read them back whole."""

import io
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
            stream.options = {"compression_level": "0"}
        output.mux([*stream.encode(frame), *stream.encode(None)])
    return file.getvalue()


def video(samples=None):
    file = io.BytesIO()
    with av.open(file, "w", "matroska") as output:
        picture = output.add_stream("mpeg4", 5, width=32, height=32)
        sound = None if samples is None else output.add_stream("flac", RATE, layout="mono")
        for _ in range(10):
            output.mux(picture.encode(av.VideoFrame(32, 32, "yuv420p")))
        if sound is not None:
            frame = av.AudioFrame.from_ndarray(to_int16(samples)[None], "s16", "mono")
            frame.sample_rate, frame.pts = RATE, 0
            output.mux([*sound.encode(frame), *sound.encode(None)])
    return file.getvalue()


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
