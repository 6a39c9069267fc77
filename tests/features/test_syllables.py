import numpy as np
import scipy.signal

from voxage.features.speech import find_runs
from voxage.features.syllables import syllable_units


def test_runs_reach_both_ends():
    is_voiced = np.array([1, 1, 0, 0, 1, 0, 1, 1, 1], bool)
    assert find_runs(is_voiced).tolist() == [[0, 2], [4, 5], [6, 9]]


def test_a_run_is_cut_at_its_valleys_but_not_at_a_ripple():
    frames, levels = [0, 5, 11, 16, 18, 20, 27, 33, 39], [-3, 0, -2, -1, -1.1, -1, -4, -2, -3]
    energy = np.interp(np.arange(40), frames, levels)
    assert syllable_units(energy, np.ones(40, bool)).tolist() == [[0, 11], [11, 27], [27, 40]]


def test_sixty_milliseconds_is_the_shortest_unit():
    is_voiced = np.repeat([True, False, True, False], [5, 2, 6, 1])
    assert syllable_units(np.zeros(14), is_voiced).tolist() == [[7, 13]]


def test_no_voicing_gives_no_unit():
    assert syllable_units(np.zeros(30), np.zeros(30, bool)).shape == (0, 2)


def test_cuts_are_the_minima_with_a_prominence_of_one_and_a_half_decibels():
    rng = np.random.default_rng(6)
    for _ in range(50):
        energy = np.cumsum(rng.normal(0, 0.2, 150))
        valleys, _ = scipy.signal.find_peaks(-10 * np.log10(np.exp(energy)), prominence=1.5)
        pieces = np.column_stack([np.r_[0, valleys], np.r_[valleys, 150]])
        expected = pieces[pieces[:, 1] - pieces[:, 0] >= 6]
        np.testing.assert_array_equal(syllable_units(energy, np.ones(150, bool)), expected)
