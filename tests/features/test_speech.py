import csv
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files
from pathlib import Path

import numpy as np
import parselmouth
import pytest
import soxr
from msgspec.structs import replace
from parselmouth.praat import call
from scipy import signal

from voxage.audio import TELEPHONE_CODECS, Recording, through_telephone
from voxage.audio.frames import count_frames
from voxage.features.speech import INSTALLED_SETTINGS as SETTINGS
from voxage.features.speech import SAMPLE_RATE as RATE
from voxage.features.speech import (
    Vad,
    find_runs,
    find_speech,
    holds_speech,
    installed_vad,
    speech_log_odds,
    speech_runs,
    vad_features,
)
from voxage.features.windows import detect_speech
from voxage.training.speech_detector.sources import label_by_energy

DATA = Path(__file__).parents[1] / "data"
HOLD_MUSIC = Path("/usr/share/asterisk/moh")
TIME_S = np.arange(20 * RATE) / RATE
HOP = RATE // 100


def windows(path, window_s=20):
    return [window[:, 0] for window in Recording(path).windows(RATE, window_s)]


def listed(manifest):
    with manifest.open(newline="", encoding="utf-8") as file:
        return [manifest.parent / row["path"] for row in csv.DictReader(file)]


@pytest.fixture(scope="module", params=["woman", "man"])
def voice(request):
    samples = windows(DATA / f"{request.param}.flac")[0]
    return samples[: len(samples) // HOP * HOP]


def loud_frames(samples, within_db=20):
    power = np.square(samples).reshape(-1, HOP).mean(axis=1)
    return power > np.quantile(power, 0.95) * 10 ** (-within_db / 10)


def noise(seed, slope=0.0, n_samples=20 * RATE):
    """Unit power. A slope of 0 is white, 0.5 pink and 1 brown."""
    spectrum = np.fft.rfft(np.random.default_rng(seed).standard_normal(n_samples))
    samples = np.fft.irfft(spectrum / np.arange(1, len(spectrum) + 1) ** slope, n_samples)
    return (samples / samples.std()).astype(np.float32)


def tones(*hz, on_s=20, off_s=0):
    return np.sin(2 * np.pi * np.outer(hz, TIME_S)).sum(axis=0) * (TIME_S % (on_s + off_s) < on_s)


def dtmf(key_s):
    keys = np.random.default_rng(3).integers(4, size=(2, 400))[:, (TIME_S / key_s / 2).astype(int)]
    hz = [np.take([697, 770, 852, 941], keys[0]), np.take([1209, 1336, 1477, 1633], keys[1])]
    return np.sin(2 * np.pi * np.array(hz) * TIME_S).sum(axis=0) * (TIME_S / key_s % 2 < 1)


def melody():
    note, within = np.divmod(TIME_S / 0.3, 1)
    hz = 220 * 2 ** (np.random.default_rng(5).choice([0, 2, 4, 7, 9, 12], 70) / 12)
    phase = 2 * np.pi * hz[note.astype(int)] * TIME_S
    return sum(np.sin(order * phase) / order for order in range(1, 8)) * np.exp(-3 * within)


def wails():
    """Bouts of one vowel, at a baby's pitch that rises and falls."""
    arch = np.sin(np.pi * np.minimum(TIME_S % 1.4, 1))
    phase = 2 * np.pi * np.cumsum(380 + 110 * arch + 8 * np.sin(50 * TIME_S)) / RATE
    strengths = [0.4, 0.8, 1, 0.4, 0.2, 0.3, 0.3]
    return sum(s * np.sin(order * phase) for order, s in enumerate(strengths, 1)) * arch**0.5


NOT_SPEECH = {
    "silence": lambda: np.zeros(len(TIME_S)),
    "offset": lambda: np.full(len(TIME_S), 0.3),
    "dither": lambda: np.round(0.4 * noise(1)) / 32768,
    "white": lambda: noise(2),
    "pink": lambda: noise(3, 0.5),
    "brown": lambda: noise(4, 1),
    "noise bursts": lambda: noise(5, 0.5) * (TIME_S % 0.5 < 0.3),
    "1 kHz": lambda: tones(1000),
    "hum": lambda: tones(50, 100, 150, 250, 350),
    "buzz": lambda: signal.sawtooth(2 * np.pi * 120 * TIME_S),
    "dial tone": lambda: tones(350, 440),
    "ringback": lambda: tones(440, 480, on_s=2, off_s=4),
    "busy": lambda: tones(480, 620, on_s=0.5, off_s=0.5),
    "congestion": lambda: tones(425, on_s=0.25, off_s=0.25),
    "fast DTMF": lambda: dtmf(0.06),
    "slow DTMF": lambda: dtmf(0.25),
    "sweep": lambda: signal.chirp(TIME_S, 30, 20, 3900, "logarithmic"),
    "chirps": lambda: signal.chirp(TIME_S % 0.5, 200, 0.5, 3000),
    "clicks": lambda: 1.0 * (np.arange(len(TIME_S)) % 1777 == 0),
    "crackle": lambda: noise(6) * (np.abs(noise(7)) > 3),
    "melody": melody,
    "wails": wails,
}


def in_spectrogram(samples):
    """As a model finds it, in the spectrogram that its encoder shares."""
    return detect_speech(soxr.resample(samples, RATE, 2 * RATE), 2 * RATE).is_speech


either_way = pytest.mark.parametrize("find", [find_speech, in_spectrogram])


@either_way
@pytest.mark.parametrize("name", NOT_SPEECH)
def test_other_sounds_are_not_speech_clean_or_noisy_or_by_telephone(name, find):
    sound = NOT_SPEECH[name]().astype(np.float32)
    assert not find(sound).any()
    assert not find(sound + 0.03 * sound.std() * noise(8)).any()
    assert not find(through_telephone(sound, RATE)).any()


@pytest.mark.parametrize(
    ("gain", "offset", "whistle"), [(1, 0, 0), (3e4, 0.5, 0), (1e-20, 0.5, 0), (1, 0, 0.05)]
)
def test_the_shared_spectrogram_gives_the_marks_of_the_narrow_band(gain, offset, whistle):
    wide = np.pad(next(Recording(DATA / "woman.flac").windows(2 * RATE, 8))[:, 0], 2 * RATE)
    expected = find_speech(soxr.resample(wide, 2 * RATE, RATE))
    above_the_band = whistle * np.sin(2 * np.pi * 6010 * np.arange(len(wide)) / (2 * RATE))
    changed = (gain * (wide + offset + above_the_band)).astype(np.float32)
    assert 0.5 < expected.mean() < 0.8
    assert np.mean(detect_speech(changed, 2 * RATE).is_speech != expected) < 0.02


@either_way
def test_no_steady_tone_is_speech(find):
    rng = np.random.default_rng(11)
    for hz in np.geomspace(40, 3900, 60):
        wave = rng.choice([np.sin, signal.square, signal.sawtooth])
        tone = wave(2 * np.pi * hz * TIME_S[: rng.integers(RATE // 4, 3 * RATE)])
        assert not find(np.pad(tone, RATE).astype(np.float32)).any(), hz


@either_way
def test_digital_silence_between_clicks_is_not_speech(find):
    rng = np.random.default_rng(13)
    for _ in range(100):
        sound = np.zeros(4 * RATE, np.float32)
        sound[rng.integers(len(sound), size=rng.integers(2, 12))] = 1
        ring = rng.standard_normal(200) * np.exp(-np.arange(200) / rng.uniform(0.3, 8))
        assert not find(signal.fftconvolve(sound, ring).astype(np.float32)).any()


@pytest.mark.parametrize("n_samples", [0, 1, 79, 80, 161, 400, 1000])
def test_a_tiny_window_has_one_false_for_each_frame(n_samples):
    speech = find_speech(noise(0)[:n_samples])
    assert speech.dtype == bool
    assert speech.tolist() == [False] * count_frames(n_samples, RATE)


@pytest.mark.parametrize("noise_level", [0, 0.03])
def test_speech_is_covered_and_a_pause_is_dropped(voice, noise_level):
    part = voice[: 3 * RATE]
    clean = np.concatenate([part, np.zeros(2 * RATE, np.float32), part])
    speech = find_speech(clean + noise_level * part.std() * noise(1, 0.5, len(clean)))
    assert speech[loud_frames(clean)].mean() > 0.95
    assert not speech[len(part) // HOP + 15 : -len(part) // HOP - 15].any()


def test_gain_and_offset_change_nothing(voice):
    rng = np.random.default_rng(2)
    padded = np.pad(voice, RATE)
    expected = find_speech(padded)
    for gain in [1e-4, 3e4, *10 ** rng.uniform(-4, 4, 6)]:
        changed = ((padded + rng.uniform(-1, 1)) * gain).astype(np.float32)
        assert np.mean(find_speech(changed) != expected) < 0.003


def test_the_input_is_left_as_it_was(voice):
    samples, allowed = voice.copy(), np.ones(len(voice) // HOP, bool)
    find_speech(samples, allowed)
    assert allowed.all()
    np.testing.assert_array_equal(samples, voice)


@pytest.mark.parametrize("noise_level", [0, 0.1])
def test_one_short_word_is_found_where_it_is(voice, noise_level):
    onset = loud_frames(voice).argmax() * HOP
    word = voice[onset:][: 40 * HOP] * signal.windows.tukey(40 * HOP, 0.1)
    line = noise_level * word.std() * noise(4)
    line[1300 * HOP : 1340 * HOP] += word
    frames = np.flatnonzero(find_speech(line.astype(np.float32)))
    assert len(frames) >= 25
    assert 1290 <= frames[0] < frames[-1] <= 1350


def in_praat(voice):
    return parselmouth.Sound(voice.astype(np.float64), RATE)


def marked_share(sound):
    """How much of the loud part of a Praat sound is called speech."""
    samples = sound.values[0, : sound.n_samples // HOP * HOP].astype(np.float32)
    return find_speech(samples)[loud_frames(samples)].mean()


@pytest.mark.parametrize("pitch_hz", [300, 400, 500, 600])
def test_a_high_voice_is_speech(voice, pitch_hz):
    assert marked_share(call(in_praat(voice), "Change gender", 75, 600, 1.15, pitch_hz, 1, 1)) > 0.9


def test_a_whisper_is_speech(voice):
    sound = in_praat(voice)
    tract = call(sound, "To LPC (burg)", 10, 0.025, 0.01, 50)
    breath = in_praat(noise(1, 0, len(voice)))
    assert marked_share(call([tract, breath], "Filter", True)) > 0.8


def test_words_sung_to_a_tune_are_speech(voice):
    sound = call(in_praat(voice[: 4 * RATE]), "Lengthen (overlap-add)", 75, 600, 2)
    tune = call("Create PitchTier", "tune", 0, 8)
    for beat, semitones in enumerate([0, 4, 7, 4, 5, 2, 0, 7] * 2):
        for time_s in (beat / 2, beat / 2 + 0.47):
            call(tune, "Add point", time_s, 262 * 2 ** (semitones / 12))
    manipulation = call(sound, "To Manipulation", 0.01, 75, 600)
    call([manipulation, tune], "Replace pitch tier")
    assert marked_share(call(manipulation, "Get resynthesis (overlap-add)")) > 0.8


def test_a_clip_with_no_silence_around_its_speech_is_marked_to_its_edges(voice):
    loud = loud_frames(voice)
    starts = [start for start in range(0, len(loud) - 40, 3) if loud[start] and loud[start + 39]]
    marks = np.array([find_speech(voice[start * HOP :][: 40 * HOP]) for start in starts])
    assert marks[:, [0, -1]].mean(axis=0).min() > 0.85


def reverberant(voice):
    response = 0.03 * noise(1, 0, RATE) * 1e-3 ** (TIME_S[:RATE] / 0.8)
    response[0] = 1
    return signal.fftconvolve(voice, response)[: len(voice)]


HARD_CONDITIONS = {
    "noise at 5 dB": lambda x: x + 0.56 * x.std() * noise(1, 0, len(x)),
    "music at 10 dB": lambda x: x + 0.32 * x.std() * melody()[: len(x)] / melody().std(),
    "clicks 50 dB louder": lambda x: x + 300 * x.max() * (np.arange(len(x)) % 5600 == 99),
    "overloaded": lambda x: np.clip(10 * x, x.min(), x.max()),
    "reverberant": reverberant,
    **{name: lambda x, name=name: through_telephone(x, RATE, name) for name in TELEPHONE_CODECS},
}


@pytest.mark.parametrize("name", HARD_CONDITIONS)
def test_speech_is_found_in_hard_conditions(voice, name):
    speech = find_speech(HARD_CONDITIONS[name](voice).astype(np.float32))
    assert speech[loud_frames(voice)].mean() > 0.85


def test_frames_that_are_not_allowed_are_never_speech(voice):
    allowed = np.arange(len(voice) // HOP) >= 150
    speech = find_speech(voice, allowed)
    assert speech.any()
    assert not speech[~allowed].any()


def test_scraps_of_allowed_frames_do_not_add_up_to_speech(voice):
    assert not find_speech(voice, np.arange(len(voice) // HOP) % 20 < 10).any()


def test_brief_and_faint_runs_are_dropped():
    log_odds = np.full(200, -4.0)
    log_odds[10:50], log_odds[30] = 0.3, 2
    log_odds[60:63] = 9
    log_odds[80:120] = 0.3
    assert find_runs(speech_runs(log_odds, SETTINGS)).tolist() == [[10, 50]]


@pytest.mark.parametrize(
    ("score", "rival", "expected"),
    [
        (SETTINGS.likely_log_odds - 0.1, "absent", False),
        (SETTINGS.likely_log_odds + 0.1, "absent", True),
        (SETTINGS.likely_log_odds + 0.1, "masked", True),
        (SETTINGS.sure_log_odds - 0.1, "heard", False),
        (SETTINGS.sure_log_odds + 0.1, "heard", True),
    ],
)
def test_merely_likely_speech_must_be_the_only_loud_sound(score, rival, expected):
    levels, log_odds, allowed = np.ones(300, np.float32), np.full(300, -4.0), np.ones(300, bool)
    levels[50 : 50 + SETTINGS.sure_frames], log_odds[50 : 50 + SETTINGS.sure_frames] = 20, score
    levels[200:240] = 1 if rival == "absent" else 20
    allowed[195:245] = rival != "masked"
    samples = noise(1, 0, 300 * HOP) * levels.repeat(HOP)
    assert holds_speech(samples, log_odds, allowed, SETTINGS) == expected


def test_a_score_depends_only_on_nearby_sound(voice):
    sound = np.resize(voice, 12 * RATE) + 0.01 * voice.std() * noise(1, 0, 12 * RATE)
    changed = sound.copy()
    changed[: (600 - 370) * HOP] = 50 * noise(2)[: (600 - 370) * HOP]
    changed[(604 + 35) * HOP :] = 50 * noise(3)[(604 + 35) * HOP : len(sound)]
    scores = [speech_log_odds(samples)[600:604] for samples in (sound, changed)]
    np.testing.assert_allclose(*scores, atol=1e-3)


def test_the_level_feature_is_the_fall_from_the_recent_peak():
    tone = tones(1000)[: 4 * RATE] * np.where(TIME_S[: 4 * RATE] < 1, 1, 0.1)
    level = vad_features(tone.astype(np.float32))[:, -1] * 4 - 7
    np.testing.assert_allclose(level[110:220], np.log(0.01), atol=0.02)
    np.testing.assert_allclose(level[240:390], 0, atol=0.02)


def test_a_detector_keeps_its_own_thresholds_through_pickling(voice):
    deaf = replace(SETTINGS, likely_log_odds=1e3, sure_log_odds=1e3)
    detector = Vad(installed_vad().graph, deaf)
    assert not detector.find_speech(voice).any()
    assert pickle.loads(pickle.dumps(detector)) == detector != installed_vad()
    assert find_speech(voice).any()


def test_threads_get_the_same_answer(voice):
    clips = [voice[start:] for start in range(0, 4000, 250)]
    with ThreadPoolExecutor(4) as pool:
        for clip, speech in zip(clips, pool.map(find_speech, clips), strict=True):
            np.testing.assert_array_equal(speech, find_speech(clip))


def test_detection_loads_no_heavy_package():
    script = (
        "import sys, numpy; from voxage.features.speech import find_speech;"
        "find_speech(numpy.ones(800, 'f'));"
        "sys.exit(sorted({'scipy', 'numba', 'torch'} & set(sys.modules)) or 0)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_weights_are_small_and_name_no_source_file():
    weights = files("voxage.features").joinpath("speech.onnx").read_bytes()
    assert len(weights) < 600_000
    assert b".py" not in weights


def test_energy_labels_bridge_closures_and_drop_clicks_and_breaths():
    levels_db = np.full(300, -70.0)
    levels_db[20:50] = levels_db[58:90] = levels_db[130:160] = -12  # two words
    levels_db[190:194] = -15  # a click
    levels_db[230:270] = -42  # a breath
    assert find_runs(label_by_energy(levels_db)).tolist() == [[20, 90], [130, 160]]


@pytest.mark.parametrize("manifest", ["dev.csv", "test.csv"])
def test_real_speech_is_answered_also_by_telephone(corpora, manifest):
    clips = [windows(path)[0] for path in listed(corpora / manifest)]
    assert np.mean([find_speech(clip).any() for clip in clips]) >= 0.99
    assert np.mean([find_speech(through_telephone(clip, RATE)).any() for clip in clips]) >= 0.99


def test_real_noises_are_rarely_speech(corpora):
    clips = [windows(path)[0] for path in listed(corpora / "noise-test.csv")]
    assert np.mean([find_speech(clip).any() for clip in clips]) <= 0.02


@pytest.mark.skipif(not HOLD_MUSIC.is_dir(), reason="asterisk-moh-opsound-wav is not installed")
def test_hold_music_is_rarely_speech():
    pieces = [piece for path in sorted(HOLD_MUSIC.glob("*.wav")) for piece in windows(path, 10)]
    assert np.mean([find_speech(piece).any() for piece in pieces]) <= 0.02
