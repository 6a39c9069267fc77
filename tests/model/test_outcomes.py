import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

from voxage import UsageError, ages
from voxage.labels import AGE_GROUP_OF, CLASSES, SCHEMES, AgeRange
from voxage.model.outcomes import Outcomes
from voxage.model.priors import log_prior

LI = SCHEMES["li2013"]
GRID = Outcomes.of(LI, CLASSES, np.ones(len(ages.CELL_AGES)))


def test_a_normal_posterior_gives_its_median_and_its_deciles():
    posterior = norm(38, 5).pdf(ages.CELL_AGES) * ages.CELL_IS_MALE
    estimate = GRID.age(posterior / posterior.sum())
    expected = norm(38, 5).ppf([0.5, 0.1, 0.9])
    np.testing.assert_allclose([estimate.age, estimate.low, estimate.high], expected, atol=0.1)


@given(st.integers(0, 10**6), st.sampled_from(list(SCHEMES)))
def test_the_age_never_contradicts_the_class(seed, scheme):
    outcomes = GRID.regrouped(scheme)
    weights = np.random.default_rng(seed).normal(0, 5, ages.N_CURVES)
    posterior = outcomes.posterior(weights @ ages.curves(), log_prior("population", CLASSES))
    label, years = CLASSES[(posterior @ outcomes.membership).argmax()], outcomes.age(posterior)
    assert years.low <= years.age <= years.high
    for whole in (int(years.age), round(years.age)):
        assert SCHEMES[scheme].age_group(AgeRange(whole, whole), None) == AGE_GROUP_OF[label]


@pytest.mark.parametrize(
    ("prior", "expected"),
    [
        ("population", [0.05, 0.035, 0.035, 0.365, 0.365, 0.075, 0.075]),
        ("balanced", [1 / 7] * 7),
        ("child=0, youth=20, adult=60, senior=20", [0, 0.1, 0.1, 0.3, 0.3, 0.1, 0.1]),
        (dict(zip(CLASSES, [1, 1, 1, 1, 2, 2, 2], strict=True)), [0.1] * 4 + [0.2] * 3),
    ],
)
def test_with_no_evidence_the_answer_is_the_prior(prior, expected):
    posterior = GRID.posterior(np.zeros(len(GRID.cells)), log_prior(prior, CLASSES))
    np.testing.assert_allclose(posterior @ GRID.membership, expected)


@pytest.mark.parametrize(
    "prior",
    [
        "census",
        "adult=1",
        "child=-1,youth=1,adult=1,senior=1",
        "child=nan,youth=1,adult=1,senior=1",
    ],
)
def test_a_prior_that_makes_no_sense_is_refused(prior):
    with pytest.raises(UsageError, match="prior"):
        log_prior(prior, CLASSES)


def test_a_model_of_classes_cannot_take_another_scheme():
    with pytest.raises(UsageError, match="knows only the classes of li2013"):
        Outcomes.of(LI, CLASSES).regrouped("agender")
