import numpy as np
import pytest

from benchmarks.features import telephone_band
from tests.features.vowels import INNER, tones, vowel
from voxage.features.pitch import track_pitch
from voxage.features.subharmonics import pitch_candidates


@pytest.mark.parametrize("sample_rate", [8000, 16000])
@pytest.mark.parametrize("f0_hz", [53, 71, 113, 187, 262, 349, 471, 604, 640])
def test_a_steady_vowel_has_its_pitch(f0_hz, sample_rate):
    formants_hz = (620, 1340, 2480, 3420, 4500, 5600, 6700, 7600)[: sample_rate // 2000]
    pitch = track_pitch(vowel(f0_hz, 0.5, sample_rate, formants_hz), sample_rate)
    np.testing.assert_allclose(pitch.f0_hz[INNER], f0_hz, rtol=0.005)
    assert pitch.voicing[INNER].min() > 0.9


def test_random_vowels_keep_their_pitch_in_noise_and_in_the_telephone_band():
    rng = np.random.default_rng(3)
    for _ in range(25):
        f0_hz = np.exp(rng.uniform(np.log(70), np.log(600)))
        formants_hz = rng.uniform([350, 1100, 2300, 3200], [900, 2100, 3000, 3700])
        clean = vowel(f0_hz, 0.3, formants_hz=formants_hz)
        noisy = clean + rng.normal(0, 0.1 * clean.std(), len(clean)).astype(np.float32)
        for samples in (noisy, telephone_band(noisy)):
            np.testing.assert_allclose(track_pitch(samples, 8000).f0_hz[INNER], f0_hz, rtol=0.01)


@pytest.mark.parametrize(("f0_hz", "n_missing"), [(83, 3), (127, 2), (219, 1)])
def test_the_first_harmonics_need_not_be_there(f0_hz, n_missing):
    samples = tones(np.full(4000, f0_hz), [0] * n_missing + [1, 0.7, 0.9, 0.4, 0.3])
    best_hz = pitch_candidates(samples, 8000).f0_hz[INNER, 0]
    np.testing.assert_allclose(best_hz, f0_hz, rtol=0.015)
    np.testing.assert_allclose(track_pitch(samples, 8000).f0_hz[INNER], f0_hz, rtol=0.005)


def test_a_glide_over_two_octaves_is_read_at_the_middle_of_each_frame():
    f0_hz = np.geomspace(110, 440, 8000)
    found_hz = track_pitch(tones(f0_hz, [1, 0.8, 0.5, 0.4, 0.2]), 8000).f0_hz
    # Half a frame early or late would be 0.7% off.
    np.testing.assert_allclose(found_hz[INNER], f0_hz[40::80][INNER], rtol=0.003)


@pytest.mark.parametrize(("usual_hz", "other_hz"), [(112, 224), (224, 112), (120, 360)])
def test_a_second_voice_keeps_its_own_pitch(usual_hz, other_hz):
    pause = np.zeros(800, np.float32)
    samples = np.concatenate([vowel(usual_hz, 1), pause, vowel(other_hz, 0.4)])
    np.testing.assert_allclose(track_pitch(samples, 8000).f0_hz[-35:-5], other_hz, rtol=0.01)


def test_voicing_starts_and_stops_with_the_vowel():
    samples = np.random.default_rng(1).normal(0, 0.003, 8000).astype(np.float32)
    samples[2400:6400] += vowel(140)
    voiced = np.flatnonzero(track_pitch(samples, 8000).f0_hz)
    np.testing.assert_allclose([voiced[0], voiced[-1] + 1, len(voiced)], [30, 80, 50], atol=2)


def test_noise_is_unvoiced():
    pitch = track_pitch(np.random.default_rng(5).normal(size=16000).astype(np.float32), 8000)
    assert not pitch.f0_hz.any()
    assert pitch.voicing.mean() < 0.3


def test_digital_silence_beside_an_offset_vowel_is_unvoiced():
    samples = np.concatenate([np.zeros(4000, np.float32), vowel(140) + 0.5])
    pitch = track_pitch(samples, 8000)
    assert not pitch.f0_hz[:45].any()
    assert not pitch.voicing[:45].any()


@pytest.mark.parametrize("n_samples", [0, 79, 80, 161, 4000])
@pytest.mark.parametrize("level", [0, 0.3])
def test_a_constant_of_any_length_has_one_zero_a_frame(level, n_samples):
    pitch = track_pitch(np.full(n_samples, level, np.float32), 8000)
    assert pitch.f0_hz.tolist() == pitch.voicing.tolist() == [0] * (n_samples // 80)
