"""From log evidence to an answer: the prior, the posterior, and the one decoder of a posterior.

A model's outcomes are its classes or, if it knows ages, cells of gender and age.
"""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Self

import numpy as np
from msgspec import Struct

from voxage.core import ages
from voxage.core.arrays import Bools, Floats, Ints, log_softmax
from voxage.core.errors import UsageError, advice, option
from voxage.core.labels import (
    AGE_GROUP_OF,
    AGE_GROUPS,
    AGE_OF_MAJORITY,
    CLASSES,
    DEFAULT_SCHEME,
    GENDER_OF,
    GENDERS,
    SCHEMES,
    AgeEstimate,
    AgeRange,
    Labels,
    Scheme,
    get_scheme,
)
from voxage.core.metrics import Predictions, ScoredAnswer
from voxage.model.thresholds import DEFAULT_SETTINGS, AgePrior

# `population`, `balanced`, or shares by class or by age group.
Prior = str | Mapping[str, float]

_NAMED_PRIORS = ("population", "balanced")
# Our choice, not a census. It is for models that have no prior over ages of their own.
_POPULATION = {"child": 0.05, "youth": 0.07, "adult": 0.73, "senior": 0.15}

_INTERVAL = (0.1, 0.9)
_YEAR_EDGES = np.append(ages.AGES - 0.5, ages.AGES[-1] + 0.5)


class Answer(Struct, frozen=True):
    """What one posterior says. `years` and `under_18` are None if it is over classes."""

    label: str
    probabilities: dict[str, float]  # of the model's classes
    years: AgeEstimate | None
    under_18: float | None

    @property
    def likeliest(self) -> str:
        """The class that is scored, as in the papers. It can differ from `label`."""
        return _likeliest(self.probabilities)

    @property
    def gender_probability(self) -> float:
        return _gender_share(self.probabilities, GENDER_OF[self.label])


class Outcomes(Struct, frozen=True, dict=True):
    """Evidence has one column for each outcome.

    Attributes
    ----------
    class_of : ndarray of shape (n_outcomes,)
        Each outcome's index in `classes`.
    shares : ndarray of shape (n_outcomes,)
        How common each is among the training speakers. Only ratios within a class matter.
    cells : ndarray of shape (n_outcomes,), or None if the outcomes are the classes
        Each outcome's index in the grid of `voxage.core.ages`.
    age_prior
        The model's `population` prior over the cells, if it has one.
    """

    scheme: Scheme
    classes: tuple[str, ...]
    class_of: Ints
    shares: Floats
    cells: Ints | None = None
    age_prior: AgePrior | None = None

    @classmethod
    def of(
        cls,
        scheme: Scheme,
        classes: tuple[str, ...],
        cell_shares: Floats | None = None,
        age_prior: AgePrior | None = None,
    ) -> Self:
        """The classes or, given the share of every cell, the cells that lie in them."""
        if cell_shares is None:
            return cls(scheme, classes, np.arange(len(classes)), np.ones(len(classes)))
        cells = np.flatnonzero([label in classes for label in ages.cell_classes(scheme)])
        return cls._grouped(scheme, cells, cell_shares[cells], age_prior)

    def regrouped(self, scheme_name: str | None) -> Self:
        """The same outcomes under another scheme, if one is named."""
        if scheme_name is None or (scheme := get_scheme(scheme_name)) == self.scheme:
            return self
        if self.cells is None:
            train = f"Train one with `{option('scheme', scheme.name)}`."
            leave_out = f"Leave out `{option('scheme')}`."
            raise UsageError(
                f"this model knows only the classes of {self.scheme.name}. "
                + advice(train, train, leave_out, leave_out)
            )
        return self._grouped(scheme, self.cells, self.shares, self.age_prior)

    @cached_property
    def log_balanced(self) -> Floats:
        """The log prior of each outcome when all classes are equally likely."""
        totals = np.bincount(self.class_of, self.shares)
        log_shares: Floats = np.log(self.shares / totals[self.class_of] / len(self.classes))
        return log_shares

    @cached_property
    def membership(self) -> Floats:
        """1 where an outcome (row) lies in a class (column)."""
        return np.eye(len(self.classes))[self.class_of]

    def spread(self, scores: Floats) -> Floats:
        """A subsystem's scores, of classes or of the whole grid, as scores of the outcomes."""
        is_by_class = scores.shape[-1] == len(self.classes)
        return scores[..., self.class_of if is_by_class else self.cells]

    def allowed(self, age: AgeRange | None, gender: str | None) -> Bools:
        """The outcomes that agree with a clip's labels."""
        if self.cells is None:
            return np.array([self.scheme.label(age, gender) == each for each in self.classes])
        return ages.cells_of(age, gender, self.scheme)[self.cells]

    def normalise(self, log_evidence: Floats) -> Floats:
        """Shift log evidence so that its mean likelihood ratio, under the balanced prior, is 1."""
        return log_softmax(log_evidence + self.log_balanced) - self.log_balanced

    def log_prior(self, prior: Prior) -> Floats:
        """The log weight of each outcome.

        Under shares by class or by group, the ages in a class have their training shares.
        """
        if (by_age := self._smooth_prior(prior)) is not None and self.cells is not None:
            return np.log(by_age[self.cells % len(ages.AGES)])
        return self.log_balanced + log_prior(prior, self.classes, self.scheme)[self.class_of]

    def group_shares(self, prior: Prior) -> dict[str, float] | None:
        """Each age group's share under the model's own prior over ages; None under any other."""
        if (by_age := self._smooth_prior(prior)) is None:
            return None
        return _group_shares(self.scheme, by_age)

    def posterior(self, log_evidence: Floats, log_prior: Floats | None = None) -> Floats:
        """The probability of each outcome, under what `log_prior` gave or the balanced prior."""
        log_joint = log_evidence + (self.log_balanced if log_prior is None else log_prior)
        posterior: Floats = np.exp(log_softmax(log_joint))
        return posterior

    def winners(self, log_evidence: Floats) -> list[str | None]:
        """Each row's likeliest class under the balanced prior, or None if it has no answer."""
        answers = map(self.decode, self.posterior(log_evidence))
        return [answer.likeliest if answer else None for answer in answers]

    def by_age(self, posterior: Floats) -> Floats | None:
        """The probability of each of `ages.AGES`, or None if the outcomes are the classes."""
        if self.cells is None:
            return None
        return np.bincount(self.cells % len(ages.AGES), posterior, len(ages.AGES)).astype(float)

    def decode(self, posterior: Floats) -> Answer | None:
        """The one way from a posterior to an answer. None if there was no evidence.

        The label joins the group that holds the median age with the likelier gender. If the
        outcomes are the classes, it is the likeliest of them, as in the papers.
        """
        if np.isnan(posterior).any():
            return None
        probabilities = dict(zip(self.classes, (posterior @ self.membership).tolist(), strict=True))
        if (by_age := self.by_age(posterior)) is None:
            return Answer(_likeliest(probabilities), probabilities, None, None)
        years = self._age_estimate(by_age)
        gender = max(GENDERS[1:], key=lambda each: _gender_share(probabilities, each))
        label = self.scheme.label(AgeRange(int(years.age), int(years.age)), gender)
        assert label  # an exact age and a gender always settle a class
        return Answer(label, probabilities, years, float(by_age[ages.AGES < AGE_OF_MAJORITY].sum()))

    def scored_answer(self, log_evidence: Floats, prior: Prior | None = None) -> ScoredAnswer:
        """The label and the age that a record has under `prior`.

        With none, the likeliest class under the balanced prior, as in Li, and the default age.
        """
        log_shares = self.log_prior("population" if prior is None else prior)
        if (answer := self.decode(self.posterior(log_evidence, log_shares))) is None:
            return None, None
        return self.winners(log_evidence[None])[0] if prior is None else answer.label, answer.years

    def _age_estimate(self, by_age: Floats) -> AgeEstimate:
        """A year's probability is spread over the tenths that round to it.

        19.7 would be a youth when cut and an adult when rounded. So for the median, a year that
        begins a group, and 18, is spread only from its whole number up. The year never changes.
        """
        below = np.concatenate([[0], by_age.cumsum()])
        low, high = np.interp(_INTERVAL, below, _YEAR_EDGES).tolist()
        at = int(below.searchsorted(0.5)) - 1
        year, firsts = int(ages.AGES[at]), (*self.scheme.first_ages, AGE_OF_MAJORITY)
        start, end = year - 0.5 * (year not in firsts), year + (0.4 if year + 1 in firsts else 0.5)
        median = start + (end - start) * float((0.5 - below[at]) / by_age[at])
        return AgeEstimate(*(round(x, 1) for x in (median, min(low, median), max(high, median))))

    def _smooth_prior(self, prior: Prior) -> Floats | None:
        """The share of each of `ages.AGES`, if `prior` means the model's own."""
        if prior != "population" or self.age_prior is None:
            return None
        return _age_density(self.age_prior)

    @classmethod
    def _grouped(
        cls, scheme: Scheme, cells: Ints, shares: Floats, age_prior: AgePrior | None
    ) -> Self:
        labels = np.array(ages.cell_classes(scheme))[cells].tolist()
        classes = tuple(label for label in scheme.classes if label in labels)
        class_of = np.array([classes.index(label) for label in labels])
        return cls(scheme, classes, class_of, shares, cells, age_prior)


def log_prior(
    prior: Prior, classes: Sequence[str], scheme: Scheme = SCHEMES[DEFAULT_SCHEME]
) -> Floats:
    """The log weight of each of a model's classes. A group's share is split evenly by gender."""
    shares = _named_prior(prior, scheme) if prior in _NAMED_PRIORS else _parse_prior(prior)
    if set(shares) == set(scheme.groups):
        shares = {c: shares[AGE_GROUP_OF[c]] / (1 if c == "C" else 2) for c in scheme.classes}
    if not set(classes) <= set(shares) <= set(scheme.classes):
        raise UsageError(
            f"a prior needs a share for each class ({', '.join(classes)}) or for each age group "
            f"({', '.join(scheme.groups)}), not for {', '.join(map(str, shares))}."
        )
    values = np.array([shares[label] for label in classes], float)
    if not (all(0 <= value < math.inf for value in values) and values.any()):
        raise UsageError(
            f"a prior's shares must be numbers from 0 up, and above 0 for at least one of the "
            f"model's classes ({', '.join(classes)})."
        )
    with np.errstate(divide="ignore"):  # a share of 0 rules its class out
        logs: Floats = np.log(values / values.max())
    return logs


def write_prior(prior: Prior) -> str:
    """One spelling of a prior, which `log_prior` reads back."""
    if isinstance(prior, str) and prior in _NAMED_PRIORS:
        return prior
    shares = _parse_prior(prior)
    usual = [x for x in (*AGE_GROUPS, *CLASSES) if x in shares]
    return ",".join(f"{x}={shares[x]:.12g}" for x in (*usual, *sorted(shares.keys() - usual)))


def _named_prior(name: Prior, scheme: Scheme) -> Mapping[str, float]:
    if name == "balanced":
        return dict.fromkeys(scheme.classes, 1.0)
    if scheme.name in SCHEMES:
        return _POPULATION
    return _group_shares(scheme, _age_density(DEFAULT_SETTINGS.age_prior or ()))


def _age_density(age_prior: AgePrior) -> Floats:
    """The share of each of `ages.AGES`."""
    knots = np.array(age_prior)
    density: Floats = np.interp(ages.AGES, knots[:, 0], knots[:, 1])
    return density / float(density.sum())


def _group_shares(scheme: Scheme, by_age: Floats) -> dict[str, float]:
    groups = np.searchsorted(scheme.first_ages, ages.AGES, "right")
    return dict(zip(scheme.groups, np.bincount(groups, by_age).tolist(), strict=True))


def _parse_prior(text: Prior) -> Mapping[str, float]:
    if not isinstance(text, str):
        return text
    try:
        pairs = (part.split("=") for part in text.split(","))
        return {name.strip(): float(share) for name, share in pairs}
    except ValueError:
        raise UsageError(
            f"the prior {text!r} is not population, balanced, or shares such as "
            f"child=0,youth=10,adult=70,senior=20."
        ) from None


def _likeliest(probabilities: dict[str, float]) -> str:
    return max(probabilities, key=probabilities.__getitem__)


def _gender_share(probabilities: dict[str, float], gender: str) -> float:
    return sum(share for label, share in probabilities.items() if GENDER_OF[label] == gender)


def predictions_of(
    outcomes: Outcomes, log_evidence: Floats, labels: Sequence[Labels], prior: Prior | None = None
) -> Predictions:
    """What is scored of each row of evidence, beside its labels."""
    answers = [outcomes.scored_answer(row, prior) for row in log_evidence]
    return Predictions.of(outcomes.scheme, labels, answers)
