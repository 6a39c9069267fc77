"""Who speaks when, from embeddings: agglomerative clustering, then Viterbi resegmentation.

An embedding here is a sum over speech, with the seconds that it covers, so embeddings add up.
"""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from voxage.core.arrays import Floats, Ints
from voxage.model.thresholds import ClusteringSettings

_MOST_CANDIDATES = 32  # new voices in one pass, which bounds the resegmentation's cost
_ROUNDS = 2
_SEGMENT_PAUSE_S = 0.25  # a longer pause ends a segment
_FULL_PAUSE_S = 0.3  # a pause this long earns the lower cost of a change in full
_LEAST_S = 1e-3


class Embeddings(Struct, frozen=True):
    """`sums` has shape (n, width), and `seconds` shape (n,)."""

    sums: Floats
    seconds: Floats

    @classmethod
    def join(cls, parts: Sequence["Embeddings"]) -> "Embeddings":
        if len(parts) == 1:
            return parts[0]
        return cls(np.vstack([x.sums for x in parts]), np.concatenate([x.seconds for x in parts]))

    def __len__(self) -> int:
        return len(self.seconds)

    def __getitem__(self, rows: slice | Ints) -> "Embeddings":
        return Embeddings(self.sums[rows], self.seconds[rows])

    @property
    def units(self) -> Floats:
        return _units(self.sums)

    def pooled(self, labels: Ints) -> "Embeddings":
        """One row for each label from 0 up."""
        members = (np.arange(labels.max() + 1)[:, None] == labels).astype(np.float32)
        return Embeddings(members @ self.sums, members @ self.seconds)


def similarity(
    first: Embeddings, second: Embeddings, settings: ClusteringSettings, doubt: float = 1
) -> Floats:
    """How alike each pair of voices may be, of shape (len(first), len(second)).

    The words that are said pull the cosine of little speech towards 0, and make it unsure. Both
    are allowed for, so that one threshold suits any length and a split needs evidence. `doubt`
    scales the second allowance.
    """
    one, other = (1 / np.maximum(each.seconds, _LEAST_S) for each in (first, second))
    attenuation = np.sqrt(np.outer(1 + settings.noise_s * one, 1 + settings.noise_s * other))
    margins = doubt * settings.doubt * np.sqrt(one[:, None] + other)
    scores: Floats = first.units @ second.units.T * attenuation + margins
    return scores


def agglomerate(
    items: Embeddings,
    settings: ClusteringSettings,
    threshold: float,
    fewest: int = 1,
    most: int | None = None,
) -> Ints:
    """Merge the two most similar clusters until none are as similar as `threshold`.

    `fewest` and `most` bound the number of clusters. They are numbered by their first items.
    """
    clusters = Embeddings(items.sums.copy(), items.seconds.copy())
    labels, is_gone = np.arange(len(items)), np.zeros(len(items), bool)
    scores = similarity(clusters, clusters, settings)
    np.fill_diagonal(scores, -np.inf)
    for n_clusters in range(len(items), fewest, -1):
        kept, gone = sorted(divmod(int(scores.argmax()), len(items)))
        if scores[kept, gone] < threshold and n_clusters <= (most or n_clusters):
            break
        clusters.sums[kept] += clusters.sums[gone]
        clusters.seconds[kept] += clusters.seconds[gone]
        labels[labels == gone], is_gone[gone] = kept, True
        row = similarity(clusters[kept : kept + 1], clusters, settings)[0]
        row[is_gone] = row[kept] = scores[gone] = scores[:, gone] = -np.inf
        scores[kept] = scores[:, kept] = row
    return _renumbered(labels)


def label_steps(
    earlier: Sequence[Embeddings],
    steps: Embeddings,
    pauses_s: Floats,
    settings: ClusteringSettings,
    threshold: float,
    n_voices: int | None = None,
) -> Ints:
    """The voice of each of the `earlier` voices, and then of each step of speech.

    `pauses_s` is the silence before each step. `n_voices` takes the place of `threshold`.
    """
    segments, n_earlier = _segments(steps, pauses_s, settings), len(earlier)
    items = Embeddings.join([*earlier, _without_repeats(steps, segments, settings)])
    labels: Ints = np.concatenate([np.arange(n_earlier), n_earlier + segments])
    most = n_earlier + _MOST_CANDIDATES
    first = agglomerate(
        items.pooled(labels), settings, settings.first_threshold, n_voices or 1, most
    )
    labels = first[labels]
    if not first.any():
        return labels
    extremes = [settings.change_cost, settings.paused_change_cost]
    costs = np.interp(pauses_s, [0, _FULL_PAUSE_S], extremes)
    weighted = steps.units * steps.seconds[:, None]

    def resegmented(labels: Ints) -> Ints:
        path = viterbi(weighted @ items.pooled(labels).units.T, costs)
        moved = _renumbered(np.concatenate([labels[:n_earlier], path]))
        return moved if moved.max() + 1 >= (n_voices or 1) else labels

    for _ in range(_ROUNDS):
        before, labels = labels, resegmented(labels)
        merged = agglomerate(items.pooled(labels), settings, threshold, n_voices or 1, n_voices)
        labels = merged[labels]
        if not merged.any() or (labels == before).all():
            return labels
    return resegmented(labels)


def viterbi(scores: Floats, change_costs: Floats) -> Ints:
    """The states with the highest sum of `scores` (n_steps, n_states), less the cost of changes."""
    totals, history = [0.0] * scores.shape[1], []
    for row, cost in zip(scores.tolist(), change_costs.tolist(), strict=True):
        changed = max(totals) - cost
        history.append((totals, changed))
        totals = [(x if x > changed else changed) + y for x, y in zip(totals, row, strict=True)]
    path = [totals.index(max(totals))]
    for totals, changed in history[:0:-1]:
        path.append(path[-1] if totals[path[-1]] >= changed else totals.index(max(totals)))
    return np.array(path[::-1])


def _segments(steps: Embeddings, pauses_s: Floats, settings: ClusteringSettings) -> Ints:
    """Number the steps by segment: the speech between two pauses, in about equal parts."""
    stretches = np.cumsum(pauses_s > _SEGMENT_PAUSE_S)
    elapsed_s = np.cumsum(steps.seconds) - steps.seconds
    elapsed_s -= elapsed_s[np.searchsorted(stretches, stretches)]
    whole_s = np.bincount(stretches, steps.seconds)[stretches] + _LEAST_S
    parts = (elapsed_s / whole_s * np.rint(whole_s / settings.segment_s)).astype(int)
    return _renumbered(stretches * len(steps) + parts)


def _without_repeats(steps: Embeddings, segments: Ints, settings: ClusteringSettings) -> Embeddings:
    """The steps, weighted so that a recording that is played again counts only once.

    Otherwise the sentences of a looped prompt would each become a voice, and a sure one.
    """
    units = steps.pooled(segments).units
    n_copies = (units @ units.T >= settings.repeat_cosine).sum(axis=1, dtype=np.float32)
    weights = 1 / np.maximum(n_copies, 1)[segments]
    return Embeddings(steps.sums * weights[:, None], steps.seconds * weights)


def _units(vectors: Floats) -> Floats:
    units: Floats = vectors / np.sqrt(np.einsum("ij,ij->i", vectors, vectors) + 1e-18)[:, None]
    return units


def _renumbered(labels: Ints) -> Ints:
    """The same groups, in the same order, numbered from 0 with no gap."""
    # `np.unique` imports `numpy.ma`, which takes longer than a short clip does.
    return np.searchsorted(sorted(set(labels.tolist())), labels)
