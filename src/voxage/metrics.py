"""Accuracy, precision and recall for the three tasks, in percent, and errors of age."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from voxage.arrays import Floats, Ints
from voxage.labels import (
    AGE_GROUP_OF,
    AGE_GROUPS,
    CLASSES,
    GENDER_OF,
    GENDERS,
    OLDEST_AGE,
    AgeEstimate,
    AgeRange,
    Scheme,
)

Labels = tuple[AgeRange | None, str | None]  # a clip's age and gender
ScoreSummary = dict[str, dict[str, float | None]]  # by task, then by measure
TASKS = ("age_gender", "age", "gender")


@dataclass(frozen=True)
class Confusion:
    """Counts of clips by true class (rows) and answer (columns, then one for no answer).

    The scores are None if no clip could be scored.
    """

    classes: tuple[str, ...]
    counts: Ints

    @classmethod
    def count(
        cls, classes: tuple[str, ...], truths: Sequence[str | None], answers: Sequence[str | None]
    ) -> "Confusion":
        """Clips whose truth is None are left out. An answer of None counts as wrong."""
        counts = np.zeros((len(classes), len(classes) + 1), np.int64)
        for truth, answer in zip(truths, answers, strict=True):
            if truth is not None:
                counts[classes.index(truth), -1 if answer is None else classes.index(answer)] += 1
        return cls(classes, counts)

    @property
    def n_scored(self) -> int:
        return int(self.counts.sum())

    @property
    def ua(self) -> float | None:
        """Unweighted accuracy: the mean recall of the classes present."""
        return self._mean_over_present(self.counts.sum(axis=1))

    @property
    def precision(self) -> float | None:
        """The mean precision of the classes present. A class never answered has 0."""
        return self._mean_over_present(self.counts.sum(axis=0)[:-1])

    @property
    def wa(self) -> float | None:
        """Weighted accuracy: the share of clips that are right."""
        return 100 * float(self.counts.trace()) / self.n_scored if self.n_scored else None

    def row_percentages(self) -> Floats:
        """The counts as percentages of each true class; 0 for a class that is absent."""
        percentages: Floats = 100 * self.counts / self.counts.sum(axis=1, keepdims=True).clip(1)
        return percentages

    def _mean_over_present(self, totals: Ints) -> float | None:
        present = self.counts.any(axis=1)
        shares = self.counts.diagonal() / totals.clip(1)
        return 100 * float(shares[present].mean()) if present.any() else None


@dataclass(frozen=True)
class AgeErrors:
    """Over the clips that have an estimate, and an age that is exact or a closed range.

    A range's error is taken from its middle, and its coverage is the share of its years that lie
    inside the interval.
    """

    mean_error: float  # in years
    coverage: float  # of the 80% interval, in percent
    n_scored: int

    @classmethod
    def measure(
        cls, truths: Sequence[AgeRange | None], estimates: Sequence[AgeEstimate | None]
    ) -> "AgeErrors | None":
        rows = [
            (truth.low, truth.high, estimate.age, estimate.low, estimate.high)
            for truth, estimate in zip(truths, estimates, strict=True)
            if truth and estimate and truth.high < OLDEST_AGE
        ]
        if not rows:
            return None
        first, last, age, low, high = np.array(rows).T
        n_inside = np.minimum(last, np.floor(high)) - np.maximum(first, np.ceil(low)) + 1
        coverage = 100 * np.mean(n_inside.clip(0) / (last - first + 1))
        return cls(float(np.abs(age - (first + last) / 2).mean()), float(coverage), len(rows))


@dataclass(frozen=True)
class Scores:
    tasks: dict[str, Confusion]
    years: AgeErrors | None = None  # if the system knows ages

    def __getitem__(self, task: str) -> Confusion:
        return self.tasks[task]

    def summary(self) -> ScoreSummary:
        """Each task's UA (which is mean recall), WA and mean precision; then the age in years."""
        figures = {
            task: {"ua": each.ua, "wa": each.wa, "precision": each.precision}
            for task, each in self.tasks.items()
        }
        if self.years:
            figures["years"] = {"error": self.years.mean_error, "coverage": self.years.coverage}
        return {
            task: {name: value and round(value, 2) for name, value in measures.items()}
            for task, measures in figures.items()
        }


def score_tasks(
    scheme: Scheme, labels: Sequence[Labels], answers: Sequence[str | None]
) -> dict[str, Confusion]:
    """Score winning classes in each task that a clip's labels settle.

    As in Li, the age and gender tasks collapse the winning class.
    """
    return {
        "age_gender": Confusion.count(CLASSES, [scheme.label(*each) for each in labels], answers),
        "age": Confusion.count(
            AGE_GROUPS,
            [scheme.age_group(*each) for each in labels],
            [answer and AGE_GROUP_OF[answer] for answer in answers],
        ),
        "gender": Confusion.count(
            GENDERS,
            [scheme.gender(*each) for each in labels],
            [answer and GENDER_OF[answer] for answer in answers],
        ),
    }
