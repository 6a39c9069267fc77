"""Score-level fusion (Li section 3.8). Each subsystem is calibrated, then they are combined."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from voxage.arrays import Floats, NamedArrays, log_softmax, nest, unnest
from voxage.corpus.speakers import assign_folds
from voxage.model.calibration import Calibration, Trials, minimise
from voxage.model.recipe import FusionMethod

_N_FOLDS = 10
_LOG_WEIGHT_SPREAD = 1.5  # of a Gaussian prior, which favours equal weights when speakers are few


@dataclass(frozen=True)
class WeightedSum:
    """The weighted sum of the subsystems' posteriors (eq. 20).

    A subsystem that abstains leaves its weight to the others. A mean of posteriors is less sure
    than it should be, so it is raised to the power `sharpness`, which changes no decision.
    """

    weights: Floats
    sharpness: Floats

    def __call__(self, log_posteriors: Floats, speech_s: Floats) -> Floats:
        fused = log_softmax(self._evidence(np.nan_to_num(np.exp(log_posteriors))))
        return np.where(np.isnan(log_posteriors).all(axis=1), np.nan, fused)

    @classmethod
    def fit(cls, trials: Trials) -> "WeightedSum":
        posteriors, cost = np.nan_to_num(np.exp(trials.scores)), trials.cost()
        n_inputs = posteriors.shape[1]

        def unpack(values: Floats) -> "WeightedSum":
            return cls(np.exp(log_softmax(values[:-1])), values[-1:])

        def objective(values: Floats) -> float:
            penalty = float(np.sum((values[:-1] / _LOG_WEIGHT_SPREAD) ** 2)) / 2
            return cost(unpack(values)._evidence(posteriors)) + penalty

        bounds = [(-np.inf, np.inf)] * n_inputs + [(1, 3)]
        return unpack(minimise(objective, np.r_[np.zeros(n_inputs), 1], bounds))

    def to_arrays(self) -> NamedArrays:
        return {"weights": self.weights, "sharpness": self.sharpness}

    def _evidence(self, posteriors: Floats) -> Floats:
        summed = np.einsum("nik,i->nk", posteriors, self.weights)
        evidence: Floats = self.sharpness * np.log(summed.clip(1e-300))
        return evidence


_COMBINERS: dict[FusionMethod, type[WeightedSum] | type[Calibration]] = {
    "weighted_sum": WeightedSum,
    "logistic": Calibration,
}


@dataclass(frozen=True)
class Fusion:
    """One calibration for each subsystem, and with more than one, a way to combine them."""

    calibrations: Sequence[Calibration]
    combiner: WeightedSum | Calibration | None

    def __call__(self, scores: Floats, speech_s: Floats) -> Floats:
        """Log posteriors under a flat prior, from scores of shape (n_clips, n_inputs, n_classes).

        Returns shape (n_clips, 1 + n_inputs, n_classes): the fused system, then each subsystem.
        Rows that have no answer are NaN.
        """
        calibrated = _calibrate(self.calibrations, scores, speech_s)
        fused = calibrated[:, 0] if self.combiner is None else self.combiner(calibrated, speech_s)
        return np.concatenate([fused[:, None], calibrated], axis=1)

    @classmethod
    def fit(cls, trials: Trials, method: FusionMethod) -> Self:
        n_inputs = trials.scores.shape[1]
        calibrations = [
            Calibration.fit(replace(trials, scores=trials.scores[:, [i]])) for i in range(n_inputs)
        ]
        if n_inputs == 1:
            return cls(calibrations, None)
        calibrated = _calibrate(calibrations, trials.scores, trials.speech_s)
        return cls(calibrations, _COMBINERS[method].fit(replace(trials, scores=calibrated)))

    @property
    def shares(self) -> Floats:
        """Each subsystem's weight, as a share of them all."""
        if self.combiner is None:
            return np.ones(1)
        combiner = self.combiner
        weights = combiner.weights if isinstance(combiner, WeightedSum) else combiner.scales
        return weights / (float(weights.sum()) or 1)

    def to_arrays(self) -> NamedArrays:
        arrays = nest("combiner", self.combiner.to_arrays()) if self.combiner else {}
        for i, calibration in enumerate(self.calibrations):
            arrays |= nest(str(i), calibration.to_arrays())
        return arrays

    @classmethod
    def from_arrays(cls, arrays: NamedArrays, n_inputs: int, method: FusionMethod) -> Self:
        calibrations = [Calibration(**unnest(str(i), arrays)) for i in range(n_inputs)]
        combiner = _COMBINERS[method](**unnest("combiner", arrays)) if n_inputs > 1 else None
        return cls(calibrations, combiner)


def cross_fit(trials: Trials, method: FusionMethod, seed: int) -> Floats:
    """What `Fusion` gives for every clip, when it is tuned without that clip's speaker.

    Clips labelled -1 are scored but never tuned on.
    """
    n_clips, n_inputs, n_classes = trials.scores.shape
    folds = assign_folds(trials.labels, trials.speakers, _N_FOLDS, seed)
    log_posteriors = np.full((n_clips, 1 + n_inputs, n_classes), np.nan)
    for fold in np.unique(folds):
        held, tuning = trials.subset(folds == fold), (folds != fold) & (trials.labels >= 0)
        if tuning.any():
            fusion = Fusion.fit(trials.subset(tuning), method)
            log_posteriors[folds == fold] = fusion(held.scores, held.speech_s)
    return log_posteriors


def winners(log_posteriors: Floats, classes: Sequence[str]) -> list[str | None]:
    """The likeliest class of each row, or None where there is no answer."""
    return [None if np.isnan(row[0]) else classes[row.argmax()] for row in log_posteriors]


def _calibrate(calibrations: Sequence[Calibration], scores: Floats, speech_s: Floats) -> Floats:
    return np.stack([each(scores[:, [i]], speech_s) for i, each in enumerate(calibrations)], axis=1)
