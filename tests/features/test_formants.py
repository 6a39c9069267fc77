import numpy as np
import pytest

from tests.features.vowels import INNER, vowel
from voxage.features.formants import track_formants


def test_random_vowels_have_the_formants_they_were_made_with():
    rng = np.random.default_rng(2)
    for _ in range(20):
        formants_hz = rng.uniform([350, 1100, 2300, 3250], [850, 2000, 2950, 3700])
        samples = vowel(rng.uniform(80, 140), 0.2, formants_hz=formants_hz)
        assert np.abs(track_formants(samples, 8000)[INNER] - formants_hz).max() < 35


def test_a_fourth_formant_above_4_khz_is_found_at_16_khz():
    formants_hz = (730, 1850, 3050, 4150, 5100, 6400, 7500)
    found = track_formants(vowel(130, 0.3, 16000, formants_hz), 16000)
    np.testing.assert_allclose(np.median(found, axis=0), formants_hz[:4], rtol=0.03)


def test_a_change_of_vowel_is_seen_in_its_frame():
    back, front = (700, 1100, 2500, 3400), (350, 2100, 2800, 3500)
    samples = np.concatenate([vowel(120, 0.2, formants_hz=each) for each in (back, front)])
    second_hz = track_formants(samples, 8000)[:, 1]
    np.testing.assert_allclose(second_hz[2:19], 1100, rtol=0.04)
    np.testing.assert_allclose(second_hz[21:-2], 2100, rtol=0.04)


@pytest.mark.parametrize(("sample_rate", "ceiling_hz"), [(8000, 4000), (16000, 5500)])
def test_missing_formants_lie_at_the_ceiling(sample_rate, ceiling_hz):
    found = track_formants(np.zeros(sample_rate // 10, np.float32), sample_rate)
    np.testing.assert_array_equal(found, np.full((10, 4), ceiling_hz))


def test_less_than_a_frame_has_no_formants():
    assert track_formants(np.ones(79, np.float32), 8000).shape == (0, 4)
