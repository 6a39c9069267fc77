"""From scores to log evidence: calibrating each subsystem, then fusing them (Li section 3.8)."""

from collections.abc import Callable, Sequence
from typing import Self

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from voxage.core.arrays import (
    Bools,
    Floats,
    Ints,
    NamedArrays,
    log_softmax,
    minimise,
    nest,
    range_cost,
    unnest,
)
from voxage.core.parallel import map_over_cores
from voxage.corpus.speakers import assign_folds, balanced_weights
from voxage.model.outcomes import Outcomes
from voxage.model.recipe import FusionMethod

_N_FOLDS = 10
_PER_CLIP = ("scores", "speech_s", "labels", "allowed", "speakers")
_LOG_WEIGHT_SPREAD = 1.5  # of a Gaussian prior, which favours equal weights when speakers are few
# Standard deviations of Gaussian priors, which keep a fit on a few speakers sensible.
_OFFSET_SPREAD = 2.0
_SCALE_SPREAD = 5.0
_MATRIX_SPREAD = 0.03  # so tight that a few hundred speakers leave the matrix near zero
_MATRIX_OFFSET_SPREAD = 0.3
_LEAST_RATIO = np.exp(-6)  # so that one subsystem's certainty cannot swamp the matrix


class Trials(Struct, frozen=True):
    """Labelled clips and their scores, to tune on.

    Attributes
    ----------
    scores : ndarray of shape (n_clips, n_inputs, n_outcomes)
        A row of NaN abstains.
    labels : ndarray of shape (n_clips,)
        Each clip's class, or -1 if it has none.
    allowed : ndarray of shape (n_clips, n_outcomes)
        The outcomes that agree with each clip's labels.
    """

    outcomes: Outcomes
    scores: Floats
    speech_s: Floats
    labels: Ints
    allowed: Bools
    speakers: Ints

    def subset(self, keep: Bools) -> "Trials":
        return replace(self, **{name: getattr(self, name)[keep] for name in _PER_CLIP})

    def joined(self, other: "Trials") -> "Trials":
        """These clips, and then those of other speakers."""
        other = replace(other, speakers=other.speakers + self.speakers.max() + 1)
        both = (np.concatenate([getattr(self, x), getattr(other, x)]) for x in _PER_CLIP)
        return Trials(self.outcomes, *both)

    def of_inputs(self, inputs: list[int]) -> "Trials":
        return replace(self, scores=self.scores[:, inputs])

    def cost(self) -> Callable[[Floats], tuple[float, Floats]]:
        """The cross-entropy of log evidence and its gradient, with classes weighed equally.

        The weights add up to the number of speakers. A class with no clip here takes no part, so
        nothing is learned against it.
        """
        weights = balanced_weights(self.labels, self.speakers)
        weights *= len(np.unique(self.speakers)) / len(weights)
        is_present = np.isin(
            self.outcomes.class_of, self.outcomes.class_of[self.allowed.any(axis=0)]
        )
        log_prior = np.where(is_present, self.outcomes.log_balanced, -np.inf)
        return lambda evidence: range_cost(evidence + log_prior, self.allowed, weights)


class Calibration(Struct, frozen=True):
    """log evidence = T / (T + `half_s`) * sum_i `scales`[i] * scores[i] + its class's offset.

    It is fitted by multiclass linear logistic regression. T is the seconds of speech. Windows of
    one voice are not independent, so the evidence grows with T only up to a limit, of which it
    reaches half at `half_s`.
    """

    scales: Floats
    offsets: Floats
    half_s: Floats

    def __call__(self, outcomes: Outcomes, scores: Floats, speech_s: Floats) -> Floats:
        """Normalised log evidence, of shape (n_clips, n_outcomes); NaN where all inputs abstain."""
        if np.isfinite(scores).all():  # as for most records, at half the cost
            return outcomes.normalise(self._evidence(outcomes, scores, speech_s))
        evidence = outcomes.normalise(self._evidence(outcomes, np.nan_to_num(scores), speech_s))
        return np.where(np.isnan(scores).all(axis=1), np.nan, evidence)

    @classmethod
    def fit(cls, trials: Trials) -> "Calibration":
        outcomes, n_inputs = trials.outcomes, trials.scores.shape[1]
        n_classes = len(outcomes.classes)
        trials = trials.subset(np.isfinite(trials.scores).sum(axis=(1, 2)) > 0)
        if len(trials.labels) == 0:
            return cls(np.zeros(n_inputs), np.zeros(n_classes), np.zeros(1))
        scores, speech_s, cost = np.nan_to_num(trials.scores), trials.speech_s, trials.cost()
        spreads = scores.std(axis=2).mean(axis=0).clip(1e-9)
        precisions = np.r_[[_SCALE_SPREAD**-2] * n_inputs, [_OFFSET_SPREAD**-2] * n_classes, 0]

        def unpack(values: Floats) -> Calibration:
            return cls(values[:n_inputs] / spreads, values[n_inputs:-1], values[-1:])

        def objective(values: Floats) -> tuple[float, Floats]:
            candidate = unpack(values)
            total, slopes = cost(candidate._evidence(outcomes, scores, speech_s))
            by_input = (
                np.einsum("nik,nk->ni", scores, slopes) * candidate._growth(speech_s)[:, None]
            )
            gradient = np.r_[
                by_input.sum(axis=0) / spreads,
                slopes.sum(axis=0) @ outcomes.membership,
                -(by_input @ candidate.scales / (speech_s + candidate.half_s)).sum(),
            ]
            return total + precisions @ values**2 / 2, gradient + precisions * values

        # Bounding `half_s` means that hours of speech are at most twice as sure as a typical clip.
        longest_half_s = float(np.median(speech_s))
        start = np.r_[np.full(n_inputs, 1 / n_inputs), np.zeros(n_classes), longest_half_s / 2]
        bounds = [(0, np.inf)] * n_inputs + [(-np.inf, np.inf)] * n_classes + [(0, longest_half_s)]
        return unpack(minimise(objective, start, bounds))

    def to_arrays(self) -> NamedArrays:
        return {"scales": self.scales, "offsets": self.offsets, "half_s": self.half_s}

    def _growth(self, speech_s: Floats) -> Floats:
        growth: Floats = speech_s / (speech_s + self.half_s).clip(1e-9)
        return growth

    def _evidence(self, outcomes: Outcomes, scores: Floats, speech_s: Floats) -> Floats:
        summed: Floats = np.einsum("nik,i->nk", scores, self.scales)
        evidence: Floats = (
            self._growth(speech_s)[:, None] * summed + self.offsets[outcomes.class_of]
        )
        return evidence


class WeightedSum(Struct, frozen=True):
    """The weighted sum of the subsystems' posteriors (eq. 20).

    A subsystem that abstains leaves its weight to the others. A mean of posteriors is less sure
    than it should be, so it is raised to the power `sharpness`, which changes no decision.
    """

    weights: Floats
    sharpness: Floats

    def __call__(self, outcomes: Outcomes, log_evidence: Floats, speech_s: Floats) -> Floats:
        summed = self._sum(np.nan_to_num(np.exp(log_evidence)))
        fused = outcomes.normalise(self.sharpness * np.log(summed))
        return np.where(np.isnan(log_evidence).all(axis=1), np.nan, fused)

    @classmethod
    def fit(cls, trials: Trials) -> "WeightedSum":
        ratios, cost = np.nan_to_num(np.exp(trials.scores)), trials.cost()
        n_inputs = ratios.shape[1]
        precisions = np.r_[[_LOG_WEIGHT_SPREAD**-2] * n_inputs, 0]

        def unpack(values: Floats) -> WeightedSum:
            return cls(np.exp(log_softmax(values[:-1])), values[-1:])

        def objective(values: Floats) -> tuple[float, Floats]:
            candidate = unpack(values)
            summed = candidate._sum(ratios)
            total, slopes = cost(candidate.sharpness * np.log(summed))
            # Scaling all the weights changes nothing, so their normaliser has no gradient.
            by_weight = candidate.sharpness * np.einsum("nik,nk->i", ratios, slopes / summed)
            gradient = np.r_[candidate.weights * by_weight, (slopes * np.log(summed)).sum()]
            return total + precisions @ values**2 / 2, gradient + precisions * values

        bounds = [(-np.inf, np.inf)] * n_inputs + [(1, 3)]
        return unpack(minimise(objective, np.r_[np.zeros(n_inputs), 1], bounds))

    def to_arrays(self) -> NamedArrays:
        return {"weights": self.weights, "sharpness": self.sharpness}

    def _sum(self, ratios: Floats) -> Floats:
        summed: Floats = np.einsum("nik,i->nk", ratios, self.weights)
        return summed.clip(1e-100)


class MatrixFusion(Calibration, frozen=True):
    """Logistic regression in which a subsystem's evidence for each class bears on every class.

    One scale cannot say that a subsystem is good at finding children and poor at finding seniors.
    `matrix`, of shape (n_inputs, n_classes, n_classes), is fitted to what the scales leave.
    """

    matrix: Floats

    @classmethod
    def fit(cls, trials: Trials) -> "MatrixFusion":
        plain, outcomes, cost = Calibration.fit(trials), trials.outcomes, trials.cost()
        scores, n_classes = np.nan_to_num(trials.scores), len(outcomes.classes)
        evidence = plain._evidence(outcomes, scores, trials.speech_s)
        # Each column is scaled by its prior's spread, and the last carries the offsets.
        design = np.column_stack(
            [
                _MATRIX_SPREAD * _class_evidence(outcomes, scores).reshape(len(scores), -1),
                np.full(len(scores), _MATRIX_OFFSET_SPREAD),
            ]
        )

        def objective(values: Floats) -> tuple[float, Floats]:
            correction = design @ values.reshape(-1, n_classes)
            total, slopes = cost(evidence + correction[:, outcomes.class_of])
            gradient = design.T @ (slopes @ outcomes.membership)
            return total + float(values @ values) / 2, gradient.ravel() + values

        start = np.zeros(design.shape[1] * n_classes)
        fitted = minimise(objective, start, [(-np.inf, np.inf)] * len(start))
        offsets = plain.offsets + _MATRIX_OFFSET_SPREAD * fitted[-n_classes:]
        matrix = _MATRIX_SPREAD * fitted[:-n_classes].reshape(-1, n_classes, n_classes)
        return cls(plain.scales, offsets, plain.half_s, matrix)

    def to_arrays(self) -> NamedArrays:
        return super().to_arrays() | {"matrix": self.matrix}

    def _evidence(self, outcomes: Outcomes, scores: Floats, speech_s: Floats) -> Floats:
        correction = np.tensordot(_class_evidence(outcomes, scores), self.matrix, axes=2)
        evidence: Floats = super()._evidence(outcomes, scores, speech_s)
        return evidence + correction[:, outcomes.class_of]


def _class_evidence(outcomes: Outcomes, log_evidence: Floats) -> Floats:
    """Centred log likelihood ratios of the classes, from normalised evidence of the outcomes."""
    ratios = len(outcomes.classes) * outcomes.posterior(log_evidence) @ outcomes.membership
    logs: Floats = np.log(ratios.clip(_LEAST_RATIO))
    centred: Floats = logs - logs.mean(axis=-1, keepdims=True)
    return centred


_COMBINERS: dict[FusionMethod, type[WeightedSum] | type[Calibration]] = {
    "weighted_sum": WeightedSum,
    "logistic": Calibration,
    "matrix": MatrixFusion,
}


class Fusion(Struct, frozen=True):
    """One calibration for each subsystem, and with more than one, a way to combine them."""

    calibrations: Sequence[Calibration]
    combiner: WeightedSum | Calibration | None

    def __call__(self, outcomes: Outcomes, scores: Floats, speech_s: Floats) -> Floats:
        """Log evidence, from scores of shape (n_clips, n_inputs, n_outcomes).

        Returns shape (n_clips, 1 + n_inputs, n_outcomes): the fused system, then each subsystem.
        Rows that have no answer are NaN.
        """
        alone = np.stack(
            [each(outcomes, scores[:, [i]], speech_s) for i, each in enumerate(self.calibrations)],
            axis=1,
        )
        fused = alone[:, 0] if self.combiner is None else self.combiner(outcomes, alone, speech_s)
        return np.concatenate([fused[:, None], alone], axis=1)

    @classmethod
    def fit(cls, trials: Trials, method: FusionMethod) -> Self:
        """Tune on the clips that have a class."""
        trials, n_inputs = trials.subset(trials.labels >= 0), trials.scores.shape[1]
        apart = cls([Calibration.fit(trials.of_inputs([i])) for i in range(n_inputs)], None)
        if n_inputs == 1:
            return apart
        calibrated = replace(trials, scores=apart.apply(trials)[:, 1:])
        return cls(apart.calibrations, _COMBINERS[method].fit(calibrated))

    def apply(self, trials: Trials) -> Floats:
        return self(trials.outcomes, trials.scores, trials.speech_s)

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
    """What `Fusion` gives for every clip, when it is tuned without that clip's speaker."""
    n_clips, n_inputs, n_outcomes = trials.scores.shape
    folds = assign_folds(trials.labels, trials.speakers, _N_FOLDS, seed)
    log_evidence = np.full((n_clips, 1 + n_inputs, n_outcomes), np.nan)

    def fill(fold: int) -> None:
        if (trials.labels[folds != fold] >= 0).any():
            fusion = Fusion.fit(trials.subset(folds != fold), method)
            log_evidence[folds == fold] = fusion.apply(trials.subset(folds == fold))

    list(map_over_cores(fill, np.unique(folds).tolist()))
    return log_evidence
