import io
import os
import threading
import tracemalloc

import av
import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from tests.audio.files import (
    FORMATS,
    MAN,
    RATE,
    SPEECH,
    WOMAN,
    Pipe,
    by_soundfile,
    encode,
    likeness,
    samples_of,
    to_int16,
    video,
)
from voxage.audio import ReadOptions, Recording

STEREO = np.c_[MAN[:40000], WOMAN[:40000]]


@pytest.mark.parametrize(
    ("container", "subtype"),
    [
        *[("WAV", s) for s in ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE")],
        *[("WAV", "ULAW"), ("WAV", "ALAW"), ("FLAC", "PCM_24"), ("AIFF", "PCM_16")],
        *[(c, "PCM_16") for c in ("RF64", "WAVEX", "AU", "CAF", "NIST")],
    ],
)
def test_samples_equal_libsndfile(container, subtype):
    data = by_soundfile(STEREO * 0.937, container, subtype)
    assert_array_equal(samples_of(data), soundfile.read(io.BytesIO(data), dtype="float32")[0])


@pytest.mark.parametrize("n_channels", [3, 8, 9, 64])
def test_many_channels_keep_their_order(n_channels):
    samples = np.random.default_rng(1).integers(-9999, 9999, (3000, n_channels), np.int16)
    assert_array_equal(samples_of(by_soundfile(samples)), samples / 32768)


@pytest.mark.parametrize("name", ["flac", "alac", "mp3", "m4a", "opus", "webm"])
def test_compressed_sound_lines_up_with_the_original(encoded, name):
    # PyAV 19 writes an MP3 header that understates the delay, so libsndfile makes that file.
    mp3 = by_soundfile(SPEECH, "MP3", "MPEG_LAYER_III")
    samples = samples_of(mp3 if name == "mp3" else encoded[name])
    assert 0 <= len(samples) - len(SPEECH) < 1024
    assert likeness(samples, SPEECH) > 0.95


def test_video_gives_its_sound():
    assert_array_equal(samples_of(video(MAN)), MAN)


@pytest.mark.parametrize("name", FORMATS)
def test_every_entry_point_gives_the_same_samples(encoded, name, tmp_path):
    data, path = encoded[name], tmp_path / "misleading.txt"
    path.write_bytes(data)
    member = io.BytesIO(b"other" + data)
    member.seek(5)
    expected = samples_of(data)
    for source in (path, str(path), memoryview(data), member, Pipe(data)):
        assert_array_equal(samples_of(source), expected)
    assert not member.closed


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="no named pipes")
def test_named_pipe_with_the_index_at_the_end(encoded, tmp_path):
    data, path = encoded["m4a"], tmp_path / "pipe"
    assert data.index(b"moov") > data.index(b"mdat")
    os.mkfifo(path)
    threading.Thread(target=path.write_bytes, args=[data], daemon=True).start()
    assert_array_equal(samples_of(path), samples_of(data))


@pytest.mark.parametrize("size", [0, 0x7FFFF000, 0xFFFFFFFF])
def test_wav_whose_length_was_never_filled_in(size):
    data = bytearray(by_soundfile(to_int16(MAN)))
    data[4:8] = data[40:44] = size.to_bytes(4, "little")
    assert_array_equal(samples_of(Pipe(data)), MAN)
    assert_array_equal(samples_of(data), MAN)


def test_tags_after_the_sound_are_neither_sound_nor_damage(encoded):
    for name in ("mp3", "wav"):
        tagged = encoded[name] + b"TAG" + b"\xe9" * 125
        assert_array_equal(samples_of(tagged), samples_of(encoded[name]))


@pytest.mark.parametrize("rate", [8000, 11025, 44100, 192000])
def test_resampling_in_blocks_equals_resampling_the_whole(rate):
    stereo = np.c_[SPEECH, SPEECH[::-1]]
    data = by_soundfile(stereo, subtype="FLOAT", rate=rate)
    assert_allclose(samples_of(data), soxr.resample(stereo, rate, RATE), atol=1e-6)
    assert_array_equal(samples_of(data), samples_of(stereo, sample_rate=rate))


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(0, 300_000), st.integers(1, 100_000), st.integers(500, 90_000))
def test_windows_tile_exactly_the_part_asked_for(encoded, first, n_samples, length):
    options = ReadOptions(start_s=first / RATE, end_s=(first + n_samples) / RATE)
    expected = SPEECH[first : first + n_samples]
    for source in (encoded["flac"], encoded["wav"], encoded["alac"], Pipe(encoded["wav"])):
        recording = Recording(source, options)
        windows = list(recording.windows(RATE, length / RATE))
        assert all(window.shape == (length, 1) for window in windows[:-1])
        assert windows[-1].dtype == np.float32
        assert_array_equal(np.concatenate(windows)[:, 0], expected)
        assert (recording.duration_s, recording.warning) == (len(expected) / RATE, None)


@pytest.mark.parametrize("name", ["mp3", "m4a", "opus", "webm"])
def test_late_start_in_lossy_sound_lands_on_the_same_sample(encoded, name):
    part = samples_of(encoded[name], start_s=14.25, end_s=17)
    assert len(part) == 44000
    assert likeness(part, samples_of(encoded[name])[228000:]) > 0.999


def test_late_start_and_early_end_read_little_of_the_file():
    class Counting(io.BytesIO):
        n_read = 0

        def read(self, size=-1):
            self.n_read += len(data := super().read(size))
            return data

    file = Counting(by_soundfile(np.tile(to_int16(SPEECH), 20)))
    assert_array_equal(
        samples_of(file, start_s=300, end_s=301), np.tile(SPEECH, 20)[4800000:4816000]
    )
    assert file.n_read < len(file.getvalue()) / 10


def test_chained_ogg_is_one_timeline(encoded):
    chained = encoded["opus"] + encode(WOMAN, "ogg", "libopus")
    whole = samples_of(chained)
    assert len(whole) == pytest.approx(len(SPEECH) + len(WOMAN), abs=500)
    assert likeness(samples_of(chained, start_s=23), whole[23 * RATE :]) > 0.999


def test_rate_and_layout_may_change_midway():
    def tone(hz, rate):
        return 0.3 * np.sin(2 * np.pi * hz * np.arange(8 * rate) / rate)

    stereo = np.c_[tone(700, 44100), tone(1100, 44100)]
    data = encode(tone(300, RATE), "adts", "aac") + encode(stereo, "adts", "aac", 44100)
    windows = list(Recording(data).windows(RATE, 1))
    peaks_hz = [np.abs(np.fft.rfft(w, axis=0)).argmax(axis=0).tolist() for w in windows]
    assert (peaks_hz[3], peaks_hz[12], len(windows)) == ([300], [700, 1100], 17)


def test_memory_does_not_grow_with_an_endless_pipe():
    class Endless:
        def read(self, size):
            return bytes(size)

    recording = Recording(Endless(), ReadOptions(8000, "s16le", end_s=1800))
    tracemalloc.start()
    n_windows = sum(1 for _ in recording.windows(8000, 10))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert n_windows == 180
    assert peak < 4e6


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i2", ">i2", "i4", "i8"])
def test_arrays_of_any_type_and_orientation(dtype):
    array = (STEREO if "f" in dtype else to_int16(STEREO)).astype(dtype)
    expected = array.astype(np.float32) if "f" in dtype else STEREO
    assert_array_equal(samples_of(array, sample_rate=RATE), expected)
    assert_array_equal(samples_of(array.T.copy(), sample_rate=RATE), expected)
    assert_array_equal(samples_of(array[:, 1], sample_rate=RATE), expected[:, 1])


def test_unsigned_and_full_scale_integers():
    wide = to_int16(MAN).astype(np.int32)
    assert_array_equal(samples_of((wide + 32768).astype(np.uint16), sample_rate=RATE), MAN)
    assert_array_equal(samples_of(wide << 16, sample_rate=RATE), MAN)
    assert_allclose(samples_of((wide // 256 + 128).astype("u1"), sample_rate=RATE), MAN, atol=0.008)


def test_late_start_in_an_mp4_whose_timestamps_drift(encoded):
    file = io.BytesIO()
    with av.open(io.BytesIO(encoded["m4a"])) as source, av.open(file, "w", "mp4") as output:
        stream = output.add_stream_from_template(source.streams.audio[0])
        for n, packet in enumerate(p for p in source.demux() if p.size):
            packet.pts = packet.dts = n * 1000  # each frame holds 1024 samples
            packet.stream = stream
            output.mux(packet)
    whole = samples_of(file.getvalue())
    assert_array_equal(samples_of(file.getvalue(), start_s=15), whole[15 * RATE :])


def test_a_tag_that_is_not_utf8_does_no_harm():
    file = io.BytesIO()
    with soundfile.SoundFile(file, "w", RATE, 1, format="WAV") as sound:
        sound.title = "cafe"
        sound.write(SPEECH)
    assert len(samples_of(file.getvalue().replace(b"cafe", b"caf\xe9", 1))) == len(SPEECH)
