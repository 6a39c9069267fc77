import numpy as np
import pytest
from numpy.polynomial import legendre

from tests.features.vowels import FORMANTS_HZ, every_frame, tones, vowel
from voxage.features.pitch import track_pitch
from voxage.features.prosody import PROSODY_COLUMNS, legendre_terms, syllable_prosody


def prosody_of(samples, is_speech=None):
    is_speech = every_frame(samples) if is_speech is None else is_speech
    return syllable_prosody(samples, 8000, is_speech, track_pitch(samples, 8000))


def test_the_columns_are_those_of_table_1():
    columns = {name: range(97)[part] for name, part in PROSODY_COLUMNS.items()}
    widths = {name: len(part) for name, part in columns.items()}
    assert widths == {"pitch": 6, "energy": 6, "harmonics": 60, "formants": 24, "duration": 1}
    assert sorted(column for part in columns.values() for column in part) == list(range(97))


@pytest.mark.parametrize("n_frames", [6, 7, 23, 2000])
def test_legendre_terms_are_the_least_squares_fit(n_frames):
    contours = np.random.default_rng(n_frames).normal(2, 3, (n_frames, 4))
    expected = legendre.legfit(np.linspace(-1, 1, n_frames), contours, 5).T
    np.testing.assert_allclose(legendre_terms(contours), expected, atol=1e-10)


def test_three_swells_of_a_vowel_are_three_units_with_its_pitch_and_formants():
    swells = 0.6 - 0.4 * np.cos(2 * np.pi * np.arange(6000) / 2000)
    units = prosody_of((vowel(128, 0.75) * swells).astype(np.float32))
    assert units.dtype == np.float32
    np.testing.assert_allclose(units[:, PROSODY_COLUMNS["duration"]], [[0.25]] * 3, atol=0.021)
    middle = {name: units[1, part] for name, part in PROSODY_COLUMNS.items()}
    np.testing.assert_allclose(middle["pitch"], [np.log(128), 0, 0, 0, 0, 0], atol=0.003)
    np.testing.assert_allclose(np.exp(middle["formants"][::6]), FORMANTS_HZ, rtol=0.03)
    assert middle["energy"][2] < -1  # an arch
    assert middle["harmonics"][::6].argmax() == 4  # 640 Hz, on the first formant


def test_a_rising_pitch_is_the_second_term_and_only_speech_counts():
    samples = tones(np.geomspace(150, 300, 8000), [1, 0.6, 0.4])
    is_speech = every_frame(samples, False)
    is_speech[20:61] = True
    (unit,) = prosody_of(samples, is_speech)
    expected = [np.log(150) + 0.405 * np.log(2), 0.2 * np.log(2), 0, 0, 0, 0]
    np.testing.assert_allclose(unit[PROSODY_COLUMNS["pitch"]], expected, atol=0.002)
    np.testing.assert_allclose(unit[PROSODY_COLUMNS["duration"]], 0.41)


@pytest.mark.parametrize("n_samples", [80, 400, 8000])
def test_noise_has_no_unit(n_samples):
    noise = np.random.default_rng(0).normal(size=n_samples).astype(np.float32)
    assert prosody_of(noise).shape == (0, 97)
