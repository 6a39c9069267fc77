"""The one-against-one support vector machine that the subsystems share: scoring, then training.

Solvers are imported where they are used, so predicting loads none.
"""

from collections.abc import Callable, Sequence
from itertools import combinations
from math import comb
from typing import ClassVar, Literal

import numpy as np
from msgspec import Struct

from voxage.core.arrays import Bools, Floats, Ints, NamedArrays, Shapes
from voxage.core.errors import CorpusError
from voxage.core.parallel import map_over_cores
from voxage.core.settings import Positive
from voxage.corpus.speakers import assign_folds, balanced_weights
from voxage.gmm.mixture import Mixture
from voxage.subsystems.base import Examples, Scorer, Sizes, Subsystem, Utterance, stack_vectors

MOST_KERNEL_VECTORS = 15_000  # the kernel matrix grows with the square of this
_N_FOLDS = 3

Scaling = Literal["together", "standardise", "range"]

_SUREST = 1 - 1e-4  # no pair may rule a class out altogether


class Kernel(Struct, frozen=True):
    """(x'y + 1)^degree (Bocklet eq. 3), or exp(-gamma |x - y|^2) (eq. 4, gamma = 1 / 2 psi^2)."""

    kind: Literal["polynomial", "rbf"] = "polynomial"
    degree: int = 1
    gamma: float = 1.0

    @property
    def is_linear(self) -> bool:
        return self.kind == "polynomial" and self.degree == 1

    def __call__(self, left: Floats, right: Floats) -> Floats:
        """The kernel between all rows, of shape (len(left), len(right))."""
        products: Floats = left @ right.T
        if self.kind == "polynomial":
            return (products + 1) ** self.degree
        left_norms, right_norms = (np.einsum("ij,ij->i", side, side) for side in (left, right))
        squared_distances = (left_norms[:, None] + right_norms - 2 * products).clip(0)
        similarities: Floats = np.exp(-self.gamma * squared_distances)
        return similarities


LINEAR = Kernel()


class Svm(Struct, frozen=True):
    """Scores vectors with the arrays that `fit_svm` made.

    A linear pair is collapsed to one column of `weights`, with the dummy dimension's in `bias`.
    For any other kernel, `weights` has a row for each of the `support` vectors.
    """

    arrays: NamedArrays
    kernel: Kernel = LINEAR

    def margins(self, vectors: Floats) -> Floats:
        """Shape (n_vectors, n_pairs), in the order of `np.triu_indices`; positive for the first."""
        design = (vectors - self.arrays["centre"]) * self.arrays["scale"]
        if not self.kernel.is_linear:
            design = self.kernel(design, self.arrays["support"])
        margins: Floats = design @ self.arrays["weights"] + self.arrays["bias"]
        return margins

    def posteriors(self, vectors: Floats) -> Floats:
        """Class probabilities under a flat prior, of shape (n_vectors, n_classes)."""
        slope, offset = self.arrays["sigmoids"]
        return couple(0.5 + 0.5 * np.tanh((slope * self.margins(vectors) + offset) / 2))


def svm_shapes(
    n_features: int, n_classes: int, kernel: Kernel = LINEAR, *, probabilities: bool = True
) -> Shapes:
    """Of the arrays that `fit_svm` makes."""
    n_pairs = comb(n_classes, 2)
    shapes: Shapes = {"centre": (n_features,), "scale": (n_features,), "bias": (n_pairs,)}
    if probabilities:
        shapes["sigmoids"] = (2, n_pairs)
    if kernel.is_linear:
        return shapes | {"weights": (n_features, n_pairs)}
    return shapes | {"support": ("n_support", n_features), "weights": ("n_support", n_pairs)}


def couple(pairwise: Floats) -> Floats:
    """Class probabilities that agree best with each pair's, as LIBSVM finds them.

    `pairwise[:, k]` is r_ij = P(i | i or j) for the k-th pair i < j. The result minimises the
    sum of (r_ji p_i - r_ij p_j)^2 subject to sum(p) = 1 (Wu, Lin and Weng 2004, second method).
    """
    n_rows, n_pairs = pairwise.shape
    n_classes = int(np.sqrt(2 * n_pairs)) + 1
    first, second = np.triu_indices(n_classes, k=1)
    wins = np.zeros((n_rows, n_classes, n_classes))
    wins[:, first, second] = pairwise.clip(1 - _SUREST, _SUREST)
    wins[:, second, first] = 1 - wins[:, first, second]
    quadratic = np.eye(n_classes) * (wins**2).sum(axis=1)[:, None] - wins * wins.mT
    # At the optimum Q p is constant, so (Q + 1 1') p is too; and this matrix is never singular.
    unscaled = np.linalg.solve(quadratic + 1, np.ones(n_classes)).clip(1e-9)
    posteriors: Floats = unscaled / unscaled.sum(axis=1, keepdims=True)
    return posteriors


def fit_svm(
    vectors: Floats,
    labels: Ints,
    speakers: Ints,
    *,
    cost: float,
    seed: int,
    scaling: Scaling = "together",
    kernel: Kernel = LINEAR,
    probabilities: bool = True,
) -> NamedArrays:
    """Train one SVM for each pair of classes, with classes weighed equally.

    `vectors`, float32 of shape (n_rows, n_features), is overwritten: it is centred, scaled as
    `scaling` says, and brought to a mean squared norm of 1, so that `cost` means the same for
    every subsystem. `labels` must hold every class from 0 up.

    With `probabilities`, each pair also gets a sigmoid. LIBSVM fits it on folds that mix
    speakers; here a speaker's margins come from machines that were not trained on them.
    """
    arrays = _normalise(vectors, scaling)
    design = vectors if kernel.is_linear else _kernel_matrix(vectors, kernel)
    costs = cost * balanced_weights(labels, speakers)
    problem = _Problem(design, labels, costs, kernel.is_linear, seed)
    machines = problem.solve(np.ones(len(labels), bool))
    if probabilities:
        arrays["sigmoids"] = fit_sigmoids(
            problem.margins(machines),
            lambda usable: problem.margins(problem.solve(usable)),
            labels,
            speakers,
            seed,
        )
    weights, arrays["bias"] = machines[:-1], machines[-1]
    if not kernel.is_linear:
        is_support = weights.any(axis=1)
        weights, arrays["support"] = weights[is_support], vectors[is_support]
    return arrays | {"weights": weights}


class _Problem(Struct, frozen=True):
    design: Floats  # the vectors if the kernel is linear, else the kernel matrix
    labels: Ints
    costs: Floats
    is_linear: bool
    seed: int

    @property
    def pairs(self) -> list[tuple[int, int]]:
        return list(combinations(range(self.labels.max() + 1), 2))

    def solve(self, usable: Bools) -> Floats:
        """A column for each pair: weights, then the bias. NaN if one of its classes has no rows."""
        return np.column_stack(list(map_over_cores(lambda p: self._solve(p, usable), self.pairs)))

    def margins(self, machines: Floats) -> Floats:
        margins: Floats = self.design @ machines[:-1] + machines[-1]
        return margins

    def _solve(self, pair: tuple[int, int], usable: Bools) -> Floats:
        from sklearn.svm import SVC

        from voxage.subsystems.svm_solver import solve_linear

        rows = np.flatnonzero(usable & np.isin(self.labels, pair))
        signs = np.where(self.labels[rows] == pair[0], 1.0, -1.0)
        machine = np.zeros(self.design.shape[1] + 1, np.float32)
        if len(np.unique(signs)) < 2:
            return machine + np.nan
        if self.is_linear:
            return solve_linear(self.design, rows, signs, self.costs[rows], self.seed)
        svc = SVC(kernel="precomputed", random_state=self.seed)
        svc.fit(self.design[np.ix_(rows, rows)], signs, sample_weight=self.costs[rows])
        machine[rows[svc.support_]], machine[-1] = svc.dual_coef_[0], svc.intercept_[0]
        return machine


def _normalise(vectors: Floats, scaling: Scaling) -> NamedArrays:
    centre = vectors.mean(axis=0, dtype=np.float64).astype(np.float32)
    vectors -= centre
    variances = np.einsum("ij,ij->j", vectors, vectors) / len(vectors)
    spreads = np.ones_like(variances)
    if scaling != "together":
        spreads = np.sqrt(variances) if scaling == "standardise" else np.ptp(vectors, axis=0)
    scale = np.divide(1, spreads, out=np.zeros_like(spreads), where=spreads > 1e-12)
    scale /= np.sqrt(variances @ scale**2) or 1
    vectors *= scale
    return {"centre": centre, "scale": scale}


def _kernel_matrix(vectors: Floats, kernel: Kernel) -> Floats:
    if len(vectors) > MOST_KERNEL_VECTORS:
        raise CorpusError(
            f"a kernel that is not linear takes at most {MOST_KERNEL_VECTORS:,} supervectors, "
            f"and there are {len(vectors):,}. Use a linear kernel, or one supervector a speaker."
        )
    return kernel(vectors, vectors)


def fit_sigmoids(
    margins: Floats, refit: Callable[[Bools], Floats], labels: Ints, speakers: Ints, seed: int
) -> Floats:
    """Each pair's slope and offset, of shape (2, n_pairs), from folds that keep speakers apart.

    `refit` trains on the marked rows, and gives every row's margins: NaN for a pair that it could
    not train. There the final machines' `margins` stand in. The rest of them are overwritten.
    """
    folds = assign_folds(labels, speakers, _N_FOLDS, seed)
    for fold in range(_N_FOLDS):
        held_out = refit(folds != fold)
        np.copyto(margins, held_out, where=(folds == fold)[:, None] & ~np.isnan(held_out))
    pairs = combinations(range(labels.max() + 1), 2)
    sigmoids = [
        _fit_sigmoid(column, labels, speakers, pair)
        for column, pair in zip(margins.T, pairs, strict=True)
    ]
    return np.array(sigmoids, np.float32).T


def _fit_sigmoid(
    margins: Floats, labels: Ints, speakers: Ints, pair: tuple[int, int]
) -> tuple[float, float]:
    """Platt's slope and offset. The fewer the speakers, the gentler the slope."""
    from sklearn.linear_model import LogisticRegression

    rows = np.isin(labels, pair)
    weights = balanced_weights(labels[rows], speakers[rows])
    weights *= len(np.unique(speakers[rows])) / len(weights)
    spread = float(margins[rows].std()) or 1
    regression = LogisticRegression().fit(
        margins[rows, None] / spread, labels[rows] == pair[0], sample_weight=weights
    )
    slope = regression.coef_[0, 0] / spread
    return (slope, regression.intercept_[0]) if slope > 0 else (0, 0)


class VectorSvm(Subsystem, frozen=True):
    """A subsystem in which an utterance becomes one vector for the SVM. A subclass says how."""

    scaling: ClassVar[Scaling] = "together"

    cost: Positive = 1.0

    def vectoriser(self, ubm: Mixture) -> Callable[[Utterance], Floats]:
        raise NotImplementedError

    def vector_length(self, sizes: Sizes) -> int:
        raise NotImplementedError

    def svm_kernel(self) -> Kernel:
        return LINEAR

    def fit(self, examples: Examples, ubm: Mixture, seed: int) -> NamedArrays:
        return fit_svm(
            stack_vectors(self.vectoriser(ubm), examples.utterances),
            examples.labels,
            examples.speakers,
            cost=self.cost,
            seed=seed,
            scaling=self.scaling,
            kernel=self.svm_kernel(),
        )

    def shapes(self, sizes: Sizes) -> Shapes:
        return svm_shapes(self.vector_length(sizes), sizes.n_classes, self.svm_kernel())

    def scorer(self, arrays: NamedArrays, ubm: Mixture) -> Scorer:
        svm, to_vector = Svm(arrays, self.svm_kernel()), self.vectoriser(ubm)

        def score(utterances: Sequence[Utterance]) -> Floats:
            return np.log(svm.posteriors(stack_vectors(to_vector, utterances)))

        return score
