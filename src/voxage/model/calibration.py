"""Turning scores into calibrated evidence: multiclass linear logistic regression."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from voxage.arrays import Bools, Floats, Ints, NamedArrays, log_softmax
from voxage.corpus.speakers import balanced_weights

# Standard deviations of Gaussian priors, which keep a fit on a few speakers sensible.
_OFFSET_SPREAD = 0.5
_SCALE_SPREAD = 3.0


@dataclass(frozen=True)
class Trials:
    """Labelled clips and their scores, to tune on.

    `scores` has shape (n_clips, n_inputs, n_classes); a row of NaN abstains.
    """

    scores: Floats
    speech_s: Floats
    labels: Ints
    speakers: Ints

    def subset(self, keep: Bools) -> "Trials":
        return Trials(
            self.scores[keep], self.speech_s[keep], self.labels[keep], self.speakers[keep]
        )

    def cost(self) -> Callable[[Floats], float]:
        """The cross-entropy of log evidence, summed over speakers, with classes weighed equally.

        A class with no clip here takes no part, so nothing is learned against it.
        """
        present, labels = np.unique(self.labels, return_inverse=True)
        weights = balanced_weights(labels, self.speakers)
        weights *= len(np.unique(self.speakers)) / len(weights)
        rows = np.arange(len(labels))
        return lambda evidence: -float(weights @ log_softmax(evidence[:, present])[rows, labels])


@dataclass(frozen=True)
class Calibration:
    """log p(speech | class) = T / (T + `half_s`) * sum_i `scales`[i] * scores[i] + `offsets`.

    T is the seconds of speech. Windows of one voice are not independent, so the evidence grows
    with T only up to a limit, of which it reaches half at `half_s`.
    """

    scales: Floats
    offsets: Floats
    half_s: Floats

    def __call__(self, scores: Floats, speech_s: Floats) -> Floats:
        """Log posteriors under a flat prior, (n_clips, n_classes); NaN where all inputs abstain."""
        log_posteriors = log_softmax(self._evidence(np.nan_to_num(scores), speech_s))
        return np.where(np.isnan(scores).all(axis=1), np.nan, log_posteriors)

    @classmethod
    def fit(cls, trials: Trials) -> "Calibration":
        _, n_inputs, n_classes = trials.scores.shape
        trials = trials.subset(np.isfinite(trials.scores).sum(axis=(1, 2)) > 0)
        if len(trials.labels) == 0:
            return cls(np.zeros(n_inputs), np.zeros(n_classes), np.zeros(1))
        scores, cost = np.nan_to_num(trials.scores), trials.cost()
        spreads = scores.std(axis=2).mean(axis=0).clip(1e-9)

        def unpack(values: Floats) -> "Calibration":
            return cls(values[:n_inputs] / spreads, values[n_inputs:-1], values[-1:])

        def objective(values: Floats) -> float:
            penalty = np.sum((values[:n_inputs] / _SCALE_SPREAD) ** 2)
            penalty += np.sum((values[n_inputs:-1] / _OFFSET_SPREAD) ** 2)
            return cost(unpack(values)._evidence(scores, trials.speech_s)) + float(penalty) / 2

        # Bounding `half_s` means that hours of speech are at most twice as sure as a typical clip.
        longest_half_s = float(np.median(trials.speech_s))
        start = np.r_[np.full(n_inputs, 1 / n_inputs), np.zeros(n_classes), longest_half_s / 2]
        bounds = [(0, np.inf)] * n_inputs + [(-np.inf, np.inf)] * n_classes + [(0, longest_half_s)]
        return unpack(minimise(objective, start, bounds))

    def to_arrays(self) -> NamedArrays:
        return {"scales": self.scales, "offsets": self.offsets, "half_s": self.half_s}

    def _evidence(self, scores: Floats, speech_s: Floats) -> Floats:
        growth = speech_s / (speech_s + self.half_s).clip(1e-9)
        evidence: Floats = growth[:, None] * np.einsum("nik,i->nk", scores, self.scales)
        return evidence + self.offsets


def minimise(
    objective: Callable[[Floats], float], start: Floats, bounds: list[tuple[float, float]]
) -> Floats:
    from scipy.optimize import minimize  # only training needs SciPy

    return minimize(objective, start, method="L-BFGS-B", bounds=bounds, tol=1e-7).x
