"""Array types, and the few operations on arrays that every part needs."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]
NamedArrays: TypeAlias = dict[str, NDArray[Any]]


def nest(prefix: str, arrays: NamedArrays) -> NamedArrays:
    """The same arrays under `prefix.name`, so that several sets can share one file."""
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def unnest(prefix: str, arrays: NamedArrays) -> NamedArrays:
    """Undo `nest`: the arrays under `prefix`, by their own names."""
    start = f"{prefix}."
    return {name.removeprefix(start): a for name, a in arrays.items() if name.startswith(start)}


def log_softmax(scores: Floats) -> Floats:
    """Shift each row of log scores so that its exponentials sum to one."""
    shifted = scores - scores.max(axis=-1, keepdims=True)
    normalised: Floats = shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))
    return normalised
