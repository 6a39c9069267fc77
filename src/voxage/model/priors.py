"""Class priors. Models give evidence, and the prior is applied last."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from voxage.arrays import Floats
from voxage.errors import UsageError
from voxage.labels import AGE_GROUP_OF, CLASSES

PriorName = Literal["population", "balanced"]

# Our choice, not a census. Within a group, genders are equal.
_POPULATION = {"child": 0.05, "youth": 0.07 / 2, "adult": 0.73 / 2, "senior": 0.15 / 2}
_SHARES = {
    "population": {label: _POPULATION[AGE_GROUP_OF[label]] for label in CLASSES},
    "balanced": dict.fromkeys(CLASSES, 1 / len(CLASSES)),
}


def log_prior(name: str, classes: Sequence[str]) -> Floats:
    """The log share of each of a model's classes."""
    if name not in _SHARES:
        raise UsageError(f"there is no prior {name!r}. Choose from {', '.join(_SHARES)}.")
    return np.log([_SHARES[name][label] for label in classes])
