import numpy as np

from voxage.subsystems.sparse import class_ratios

# Three labelled atoms, then problem B's identity.
ATOMS = np.array([[0.6, 0.8], [0.8, 0.6], [0.0, 1.0], [1.0, 0.0], [0.0, 1.0]])
LABELS = np.array([0, 0, 1])
TARGET, SOLUTION = np.array([0.7, 0.5]), np.array([0.5, 0.25, -0.25, 0.1, 0.0])


def test_the_l1_ratio_leaves_the_error_vector_out():
    np.testing.assert_allclose(class_ratios(ATOMS, LABELS, TARGET, SOLUTION, "l1"), [0.75, 0.25])


def test_the_l2_ratio_is_equation_18_worked_by_hand():
    own, other = np.hypot(0.6 - 0.5, 0.5 - 0.55), np.hypot(0.6, 0.5 + 0.25)
    ratios = class_ratios(ATOMS, LABELS, TARGET, SOLUTION, "l2")
    np.testing.assert_allclose(ratios, [other / own, own / other])


def test_it_abstains_when_only_the_error_vector_is_used():
    assert np.isnan(class_ratios(ATOMS, LABELS, TARGET, np.array([0, 0, 0, 0.7, 0.5]), "l2")).all()
