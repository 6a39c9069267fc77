import numpy as np
import pytest
import scipy.stats

from tests.features.vowels import every_frame, vowel
from voxage.features.functionals import FUNCTIONAL_NAMES, f0_envelope, functionals, summarise
from voxage.features.mfcc import MfccSettings, mfcc
from voxage.features.pitch import Pitch, track_pitch


def by_name(samples, is_speech, pitch=None):
    values = functionals(samples, 8000, is_speech, pitch or track_pitch(samples, 8000))
    assert values.dtype == np.float32
    return dict(zip(FUNCTIONAL_NAMES, values, strict=True))


def test_there_are_450_different_names():
    assert len(FUNCTIONAL_NAMES) == len(set(FUNCTIONAL_NAMES)) == 450


@pytest.mark.parametrize("n_frames", [2, 7, 101, 2000])
def test_statistics_are_those_of_numpy_and_scipy(n_frames):
    contours = np.random.default_rng(n_frames).gamma(2, 3, (n_frames, 5)) - 4
    median, p99, p1 = np.percentile(contours, [50, 99, 1], axis=0)
    shape = scipy.stats.skew(contours), scipy.stats.kurtosis(contours, fisher=False)
    expected = [contours.mean(axis=0), contours.std(axis=0), *shape, median, p99, p1, p99 - p1]
    np.testing.assert_allclose(summarise(contours), np.transpose(expected), atol=1e-9)


@pytest.mark.parametrize("n_frames", [1, 37])
def test_a_constant_contour_has_no_shape(n_frames):
    found = summarise(np.full((n_frames, 1), 217.3))[0]
    np.testing.assert_allclose(found, [217.3, 0, 0, 0, 217.3, 217.3, 217.3, 0], atol=1e-9)


def test_the_envelope_holds_the_last_pitch():
    f0_hz = np.array([0, 0, 120, 130, 0, 0, 95, 0.0])
    assert f0_envelope(f0_hz).tolist() == [120, 120, 120, 130, 130, 130, 95, 95]


def test_pitch_statistics_count_voiced_speech_run_by_run():
    samples = vowel(120, 1)
    f0_hz = np.repeat([110.0, 0, 170, 300], [30, 20, 10, 40])
    is_speech = np.arange(100) < 60
    found = by_name(samples, is_speech, Pitch(f0_hz, np.linspace(0, 0.99, 100)))
    expected = {
        "f0_mean": 125,
        "f0_median": 110,
        "f0_p99": 170,
        "f0_delta_std": 0,
        "f0_envelope_mean": 120,
        "f0_envelope_range": 60,
        "voicing_mean": 0.295,
        "voicing_delta_median": 0.01,
        "pitch_onsets": 2,
        "duration_s": 0.6,
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-5)


def test_spectral_statistics_count_the_speech_frames_alone():
    noise = np.random.default_rng(0).normal(0, 0.05, 4000).astype(np.float32)
    samples = np.concatenate([noise - noise.mean(), vowel(130)])
    is_speech = np.arange(100) >= 55
    cepstra = mfcc(samples, 8000, MfccSettings(0.025, 26, n_cepstra=15, n_derivatives=1))[is_speech]
    found = by_name(samples, is_speech)
    assert found["mfcc3_mean"] == pytest.approx(cepstra[:, 3].mean(), abs=1e-4)
    assert found["mfcc14_delta_std"] == pytest.approx(cepstra[:, 29].std(), abs=1e-4)
    first_pair_hz = np.array([found["lsp0_median"], found["lsp1_median"]]) * 4000 / np.pi
    np.testing.assert_allclose(first_pair_hz, 620, rtol=0.25)  # the first formant


def test_without_a_voiced_frame_the_voice_measures_are_zero():
    noise = np.random.default_rng(0).normal(size=8000).astype(np.float32)
    found = by_name(noise, every_frame(noise))
    voice = [name for name in found if name.startswith(("f0", "jitter", "shimmer", "pitch"))]
    assert [found[name] for name in voice] == [0] * 65
