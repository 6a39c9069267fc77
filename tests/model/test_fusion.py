import numpy as np
import pytest
from msgspec.structs import replace
from scipy.optimize import check_grad
from scipy.special import softmax

from voxage.core.labels import SCHEMES
from voxage.model import fusion
from voxage.model import fusion as calibration
from voxage.model.classifier import NO_EVIDENCE, Evidence
from voxage.model.fusion import Calibration, Fusion, MatrixFusion, Trials, WeightedSum, cross_fit
from voxage.model.outcomes import Outcomes

OUTCOMES = Outcomes.of(SCHEMES["li2013"], ("C", "AF", "AM"))
METHODS = ["weighted_sum", "logistic", "matrix"]


def trials_of(strengths, n_clips=3000, seed=0):
    """Each input sees the class through unit noise, so its true log evidence is strength * it."""
    rng = np.random.default_rng(seed)
    labels = rng.choice(3, n_clips, p=[0.1, 0.3, 0.6])
    truth = np.eye(3)[labels]
    scores = np.stack([each * truth + rng.normal(size=truth.shape) for each in strengths], axis=1)
    return Trials(
        OUTCOMES, scores, rng.uniform(1, 9, n_clips), labels, truth > 0, np.arange(n_clips)
    )


def accuracy(log_evidence, trials):
    return np.mean(log_evidence.argmax(axis=-1) == trials.labels)


def test_calibration_undoes_a_planted_scale_and_offset_and_ignores_class_shares():
    trials = trials_of([1.5])
    distorted = replace(trials, scores=0.01 * (trials.scores + np.array([0.4, 0, -0.4])))
    calibrated = Fusion.fit(distorted, "logistic").apply(distorted)[:, 0]
    error = softmax(calibrated, axis=1) - softmax(1.5 * trials.scores[:, 0], axis=1)
    assert np.abs(error).mean() < 0.02


@pytest.mark.parametrize(
    ("module", "combiner"),
    [(calibration, Calibration), (fusion, WeightedSum), (fusion, MatrixFusion)],
)
def test_gradients_agree_with_finite_differences(monkeypatch, module, combiner):
    errors = []

    def check(objective, start, bounds):
        point = start + np.linspace(0.1, 0.4, len(start))
        errors.append(check_grad(lambda x: objective(x)[0], lambda x: objective(x)[1], point))
        return start

    monkeypatch.setattr(module, "minimise", check)
    combiner.fit(trials_of([1, 2], n_clips=50))
    assert max(errors) < 1e-4


def test_the_weighted_sum_is_equation_20_and_an_abstainer_leaves_its_weight_to_the_rest():
    posteriors = np.array([[[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]], [[np.nan] * 3, [0.1, 0.3, 0.6]]])
    fused = WeightedSum(np.array([0.75, 0.25]), np.ones(1))(
        OUTCOMES, np.log(posteriors), np.ones(2)
    )
    np.testing.assert_allclose(OUTCOMES.posterior(fused), [[0.55, 0.225, 0.225], [0.1, 0.3, 0.6]])


@pytest.mark.parametrize("method", METHODS)
def test_fusion_beats_its_best_input_on_other_clips_and_mutes_a_useless_one(method):
    fitted, unseen = Fusion.fit(trials_of([1.2, 1.2, 0]), method), trials_of([1.2, 1.2, 0], seed=1)
    fused, *alone = (accuracy(each, unseen) for each in fitted.apply(unseen).swapaxes(0, 1))
    assert fused > max(alone) + 0.05
    assert fitted.shares[2] < 0.5 * min(fitted.shares[:2])


@pytest.mark.parametrize("method", METHODS)
def test_there_is_an_answer_unless_every_subsystem_abstains(method):
    trials = trials_of([2, 2], n_clips=300)
    trials.scores[:100, 0] = trials.scores[90:110, 1] = np.nan
    answered = np.isfinite(Fusion.fit(trials, method).apply(trials)[:, 0]).all(axis=1)
    assert np.flatnonzero(~answered).tolist() == list(range(90, 100))


def test_a_matrix_learns_which_class_each_subsystem_is_good_at():
    def specialists(seed):
        """Input i sees only whether the class is i. The rest of its scores are noise."""
        trials = trials_of([0, 0, 0], seed=seed)
        trials.scores[:, [0, 1, 2], [0, 1, 2]] += 2 * trials.allowed
        return trials

    unseen = specialists(1)
    scaled, matrix = (
        accuracy(Fusion.fit(specialists(0), method).apply(unseen)[:, 0], unseen)
        for method in ("logistic", "matrix")
    )
    assert matrix > scaled + 0.03


def test_cross_fitting_never_tunes_on_the_speaker_that_it_scores():
    trials = replace(trials_of([1], n_clips=200), speakers=np.arange(200) // 4)
    changed = replace(trials, scores=trials.scores.copy())
    changed.scores[1:4] *= -30  # the other clips of the first clip's speaker
    before, after = (cross_fit(each, "logistic", seed=0) for each in (trials, changed))
    np.testing.assert_array_equal(before[0], after[0])
    assert not np.allclose(before[4:], after[4:])


def test_evidence_is_the_mean_over_the_speech_that_each_subsystem_answered():
    first = Evidence.of_window(np.array([[1.0, 2], [5, 7]]), speech_s=1)
    total = first + Evidence.of_window(np.array([[5.0, 6], [np.nan, np.nan]]), speech_s=3)
    np.testing.assert_allclose(total.scores, [[4, 5], [5, 7]])
    assert total.speech_s == 4


def test_no_evidence_adds_nothing():
    first = Evidence.of_window(np.random.default_rng(3).normal(size=(1, 12)).astype("f"), 1.5)
    np.testing.assert_array_equal((NO_EVIDENCE + first).scores, first.scores)
