import numpy as np
import pytest

from tests.features.vowels import INNER, every_frame, tones, vowel
from voxage.features.harmonics import log_energy, log_harmonic_energies

LEVELS = np.array([0.7, 1, 0.45, 0.8, 0.3, 0.55, 0.2, 0.35, 0.15, 0.25])


@pytest.mark.parametrize("sample_rate", [8000, 16000])
def test_harmonic_energies_follow_equation_19(sample_rate):
    f0_hz, frame = 173.0, 20
    samples = tones(np.full(sample_rate // 2, f0_hz), LEVELS, sample_rate)
    times_s = (frame + 0.5) / 100 - 0.016 + np.arange(round(0.032 * sample_rate)) / sample_rate
    windowed = samples[np.round(times_s * sample_rate).astype(int)] * np.hamming(len(times_s))
    bands_hz = (np.arange(1, 11)[:, None] + np.linspace(-0.05, 0.05, 101)) * f0_hz
    power = np.abs(np.exp(-2j * np.pi * bands_hz[:, :, None] * times_s) @ windowed) ** 2
    expected = np.log(power.mean(axis=1))

    found = log_harmonic_energies(samples, sample_rate, every_frame(samples, f0_hz, sample_rate))
    np.testing.assert_allclose(found[frame], expected - expected.max(), atol=0.05)
    np.testing.assert_allclose(found[frame], 2 * np.log(LEVELS), atol=0.1)


@pytest.mark.parametrize(("f0_hz", "n_below"), [(430.0, 9), (500.0, 7), (610.0, 6)])
def test_harmonics_above_the_nyquist_frequency_repeat_the_last_below_it(f0_hz, n_below):
    samples = tones(np.full(4000, f0_hz), LEVELS[:n_below])
    found = log_harmonic_energies(samples, 8000, every_frame(samples, f0_hz))[20]
    expected = 2 * np.log(LEVELS[np.minimum(np.arange(10), n_below - 1)])
    np.testing.assert_allclose(found, expected, atol=0.1)


def test_frames_without_a_pitch_are_at_the_floor():
    samples = vowel(150)
    f0_hz = every_frame(samples, 150.0)
    f0_hz[:10] = 0
    found = log_harmonic_energies(samples, 8000, f0_hz)
    np.testing.assert_allclose(found[:10], np.log(1e-8), rtol=1e-5)


def test_energy_is_relative_to_the_loudest_frame():
    tone = tones(np.full(4000, 250.0), LEVELS)
    found = log_energy(np.concatenate([0.3 * tone, tone]), 8000)
    np.testing.assert_allclose(found[:50][INNER], 2 * np.log(0.3), atol=0.01)
    np.testing.assert_allclose(found[50:][INNER], 0, atol=0.01)
