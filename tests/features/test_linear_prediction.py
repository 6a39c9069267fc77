import numpy as np
import pytest
import scipy.linalg
import scipy.signal

from voxage.features.linear_prediction import (
    line_spectral_pairs,
    linear_prediction,
    polynomial_roots,
)


def random_poles(rng, order):
    """Inside the unit circle, as many real ones as chance gives."""
    n_pairs = rng.integers(order // 2 + 1)
    pairs = rng.uniform(0.1, 0.999, n_pairs) * np.exp(1j * rng.uniform(0, np.pi, n_pairs))
    return np.r_[pairs, pairs.conj(), rng.uniform(-0.99, 0.99, order - 2 * n_pairs)]


def test_predictors_solve_the_normal_equations():
    noise = np.random.default_rng(0).normal(size=(6, 250))
    frames = scipy.signal.lfilter([1], [1, -0.9, 0.6, -0.2], noise).astype(np.float32)
    for frame, predictor in zip(frames, linear_prediction(frames, 8000, 8, 4000), strict=True):
        windowed = frame * np.hamming(250)
        lags = np.correlate(windowed, windowed, "full")[249:258]
        expected = np.r_[1, -scipy.linalg.solve_toeplitz(lags[:-1], lags[1:])]
        np.testing.assert_allclose(predictor, expected, atol=1e-4)


def test_a_ceiling_gives_the_model_of_the_resampled_signal():
    noise = np.random.default_rng(1).normal(size=4000)
    narrow = scipy.signal.lfilter([1], [1, -0.9, 0.6], noise)
    wide = scipy.signal.resample(narrow, 8000) + np.sin(2 * np.pi * 6000 / 16000 * np.arange(8000))
    expected = linear_prediction(narrow[None], 8000, 4, 4000)
    np.testing.assert_allclose(linear_prediction(wide[None], 16000, 4, 4000), expected, atol=2e-3)


def test_silence_is_flat_and_a_pure_tone_is_stable():
    silence, tone = linear_prediction(
        np.stack([np.zeros(200), np.sin(0.7 * np.arange(200))]), 8000, 8, 4000
    )
    np.testing.assert_array_equal(silence, np.eye(9)[0])
    assert np.abs(np.roots(tone)).max() < 1


@pytest.mark.parametrize("order", [2, 8, 10])
def test_roots_are_the_poles_that_were_planted(order):
    rng = np.random.default_rng(order)
    poles = np.array([random_poles(rng, order) for _ in range(2000)])
    found = polynomial_roots(np.array([np.poly(row).real for row in poles]))
    distances = np.abs(found[:, :, None] - poles[:, None, :])
    assert max(distances.min(axis=1).max(), distances.min(axis=2).max()) < 1e-4


@pytest.mark.parametrize("power", range(8))
@pytest.mark.parametrize("factor", [0, 1e-12, -0.3, 0.3])
def test_roots_of_a_polynomial_that_is_flat_at_the_centre(factor, power):
    polynomial = np.eye(9)[0] + factor * np.eye(9)[8 - power]
    roots = polynomial_roots(polynomial[None])[0]
    np.testing.assert_allclose(np.poly(roots), polynomial, atol=1e-6)


@pytest.mark.parametrize("order", [8, 10])
def test_line_spectral_pairs_are_the_zeros_of_the_sum_and_the_difference(order):
    rng = np.random.default_rng(4)
    predictors = np.array([np.poly(random_poles(rng, order)).real for _ in range(200)])
    for predictor, found in zip(predictors, line_spectral_pairs(predictors), strict=True):
        forward, backward = np.r_[predictor, 0], np.r_[0, predictor[::-1]]
        zeros = np.r_[np.roots(forward + backward), np.roots(forward - backward)]
        np.testing.assert_allclose(found, np.sort(np.angle(zeros[zeros.imag > 1e-7])), atol=1e-6)


def test_a_flat_spectrum_has_evenly_spaced_pairs():
    np.testing.assert_allclose(line_spectral_pairs(np.eye(9)[:1])[0], np.arange(1, 9) * np.pi / 9)
