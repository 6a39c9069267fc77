"""Adapting without forgetting: what the training labels did not teach, the embedded model says.

A new head decides only among the classes that it had speakers for. The embedded model still gives
the probability of every other class, and of those classes together. A head that saw only genders
leaves it the age as well, and one that saw only ages leaves it the gender. Only if the
embedded model mistakes most of a class's new speakers for another class is that class lowered.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from voxage.core import ages
from voxage.core.arrays import Bools, Floats, Ints, NamedArrays, Shapes
from voxage.core.labels import GENDER_OF
from voxage.core.metrics import Task
from voxage.encoders import TRACKER
from voxage.model.outcomes import Outcomes
from voxage.subsystems.base import WindowFeatures

EMBEDDED = "embedded"  # the prefix of its arrays in a model file
_SURE_SHARE = 0.9  # of a class's clips, which a correction gives back to the learned classes


def embedded_shapes(width: int) -> Shapes:
    return {"weights": (width + 1, ages.N_CURVES), "offsets": ages.CELL_AGES.shape, "half_s": (1,)}


class Adaptation(Struct, frozen=True, dict=True):
    """Joins a new head's evidence with the embedded model's.

    Attributes
    ----------
    outcomes, learned
        The whole grid of gender and age, and the part of it that the new head was trained on.
    arrays
        The embedded model's head and calibration, as `embedded_shapes` lists them.
    """

    outcomes: Outcomes
    learned: Outcomes
    task: Task
    arrays: NamedArrays

    @cached_property
    def is_learned(self) -> Bools:
        return np.isin(np.array(self.outcomes.classes), self.learned.classes)[
            self.outcomes.class_of
        ]

    def score(self, window: WindowFeatures) -> Floats:
        """The embedded model's score of each cell."""
        scores: Floats = np.append(window.features[TRACKER], 1) @ self.arrays["weights"]
        return scores @ ages.curves()

    def widened(self, scores: Floats, window: WindowFeatures) -> Floats:
        """Rows of scores of the learned outcomes, over the grid and with `score` as a last row."""
        rows = np.zeros((len(scores) + 1, len(self.is_learned)))
        rows[:-1, self.is_learned], rows[-1] = scores, self.score(window)
        return rows

    def __call__(self, log_evidence: Floats, embedded_scores: Floats, speech_s: float) -> Floats:
        """Log evidence over the grid, from rows of it over the learned outcomes. NaN stays NaN."""
        embedded = self._calibrated(embedded_scores, speech_s)
        log_prior, (parts, members) = self.outcomes.log_balanced[self.is_learned], self._parts

        def log_shares(evidence: Floats) -> Floats:
            joint = evidence + log_prior
            totals = np.exp((joint - joint.max(axis=-1, keepdims=True)).clip(-600)) @ members
            logs: Floats = np.log(totals / totals.sum(axis=-1, keepdims=True))
            return logs

        shifts = log_shares(log_evidence) - log_shares(embedded[self.is_learned])
        rows = np.tile(embedded, (len(log_evidence), 1))
        rows[:, self.is_learned] += shifts[:, parts]
        return self.outcomes.normalise(rows)

    def corrected(self, classes: Iterable[Sequence[WindowFeatures]]) -> "Adaptation":
        """Lower any inherited class that rivals a learned one on most of its windows."""
        outcomes, drops = self.outcomes, np.zeros(len(self.outcomes.classes))
        is_inherited = ~np.isin(np.array(outcomes.classes), self.learned.classes)
        for windows in classes:
            evidence = np.array([self._calibrated(self.score(x), x.speech_s) for x in windows])
            shares = (outcomes.posterior(evidence) @ outcomes.membership).clip(1e-12)
            margins = np.log(shares / shares[:, ~is_inherited].sum(axis=1, keepdims=True))
            margins += np.log(2)  # the learned classes share theirs, so they need a lead to win
            is_wrong = is_inherited & (np.median(margins, axis=0) > 0)
            needed = np.quantile(margins, _SURE_SHARE, axis=0)
            drops = np.maximum(drops, is_wrong * needed)
        offsets = self.arrays["offsets"] - drops[outcomes.class_of]
        return replace(self, arrays=self.arrays | {"offsets": offsets})

    def _calibrated(self, scores: Floats, speech_s: float) -> Floats:
        growth = speech_s / (speech_s + self.arrays["half_s"]).clip(1e-9)
        evidence: Floats = growth * scores + self.arrays["offsets"]
        return evidence

    @cached_property
    def _parts(self) -> tuple[Ints, Floats]:
        """What the head tells apart: each learned outcome's part, and the same as a matrix."""
        genders = np.array([GENDER_OF[label] for label in self.learned.classes])
        values = {
            "age_gender": np.arange(len(self.learned.class_of)),
            "age": ages.CELL_AGES[self.is_learned],
            "gender": genders[self.learned.class_of],
        }
        parts = np.unique(values[self.task], return_inverse=True)[1]
        return parts, np.eye(parts.max() + 1)[parts]
