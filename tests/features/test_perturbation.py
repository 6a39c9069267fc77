import numpy as np
import pytest

from tests.features.vowels import INNER, every_frame, pulsed_vowel, vowel
from voxage.features.perturbation import measure_perturbation
from voxage.features.pitch import track_pitch


def measure(samples, sample_rate=8000):
    return measure_perturbation(samples, sample_rate, track_pitch(samples, sample_rate).f0_hz)


def relative_change(values, order=1):
    return np.abs(np.diff(values, order)).mean() / values.mean()


@pytest.mark.parametrize("f0_hz", [87, 143, 231, 377])
def test_a_steady_vowel_has_next_to_none(f0_hz):
    found = measure(vowel(f0_hz))
    assert found.jitter_local[INNER].mean() < 0.002
    assert found.shimmer_local[INNER].mean() < 0.01


@pytest.mark.parametrize("sample_rate", [8000, 16000])
@pytest.mark.parametrize(
    ("f0_hz", "spread", "tolerance"),
    # At a high pitch the formants ring on into the next cycle, and hide some of the jitter.
    [(97, 0.005, 0.15), (121, 0.015, 0.15), (193, 0.01, 0.25)],
)
def test_jitter_is_that_of_the_pulses(f0_hz, spread, tolerance, sample_rate):
    periods_s = np.random.default_rng(f0_hz).normal(1, spread, 150) / f0_hz
    found = measure(pulsed_vowel(periods_s, sample_rate), sample_rate)
    measured = found.jitter_local[INNER].mean(), found.jitter_ddp[INNER].mean()
    planted = relative_change(periods_s), relative_change(periods_s, order=2)
    np.testing.assert_allclose(measured, planted, rtol=tolerance)


@pytest.mark.parametrize(("f0_hz", "spread"), [(97, 0.03), (121, 0.1), (193, 0.06)])
def test_shimmer_is_that_of_the_pulses_and_is_not_jitter(f0_hz, spread):
    amplitudes = np.random.default_rng(f0_hz).normal(1, spread, 150)
    found = measure(pulsed_vowel(np.full(150, 1 / f0_hz), amplitudes=amplitudes))
    assert found.shimmer_local[INNER].mean() == pytest.approx(relative_change(amplitudes), rel=0.15)
    assert found.jitter_local[INNER].mean() < 0.002


def test_a_steady_glide_has_local_jitter_but_no_ddp():
    periods_s = np.linspace(1 / 90, 1 / 150, 40)
    found = measure(pulsed_vowel(periods_s))
    assert found.jitter_local[INNER].mean() == pytest.approx(relative_change(periods_s), rel=0.1)
    assert found.jitter_ddp[INNER].mean() < 0.002


def test_unvoiced_frames_are_zero():
    noise = np.random.default_rng(0).normal(size=4000).astype(np.float32)
    f0_hz = every_frame(noise, 0.0)
    f0_hz[20:30] = 140
    found = measure_perturbation(noise, 8000, f0_hz)
    np.testing.assert_array_equal(found.shimmer_local > 0, f0_hz > 0)


@pytest.mark.parametrize("f0_hz", [50.0, 650.0])
def test_a_signal_shorter_than_its_cycles_has_a_finite_answer(f0_hz):
    found = measure_perturbation(vowel(200)[:80], 8000, np.array([f0_hz]))
    assert np.isfinite([found.jitter_local, found.jitter_ddp, found.shimmer_local]).all()
