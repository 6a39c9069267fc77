"""What every subsystem is given (utterances and examples), and what it must offer."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial, reduce
from itertools import compress
from operator import add
from typing import ClassVar

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from voxage.core.arrays import Bools, Floats, Ints, NamedArrays, Shapes
from voxage.core.parallel import map_over_cores
from voxage.core.settings import Settings
from voxage.encoders import EncoderSpec
from voxage.gmm.mixture import Mixture, Statistics, collect
from voxage.subsystems.extraction import FeatureName

# Gives what was computed under a key before, or computes it.
Memo = Callable[[Hashable, Callable[[], NamedArrays]], NamedArrays]


class WindowFeatures(Struct, frozen=True):
    """What `Extractor` gave for one window."""

    features: NamedArrays
    key: str = ""  # stands for its audio

    @property
    def speech_s(self) -> float:
        return float(self.features["speech_s"])


class Utterance(Struct, frozen=True):
    """Speech of one voice: usually one window, or in Bocklet's system all of a speaker's.

    What derives from the UBM is far larger than the features, so it is not kept here. It is
    fetched through `memo`, which in training is the cache on disk.
    """

    windows: Sequence[WindowFeatures]
    ubm: Mixture
    memo: Memo

    @classmethod
    def alone(cls, window: WindowFeatures, ubm: Mixture) -> "Utterance":
        """An utterance that keeps its results in memory, for its subsystems to share."""
        kept: dict[Hashable, NamedArrays] = {}
        return cls([window], ubm, lambda key, make: kept.get(key) or kept.setdefault(key, make()))

    @classmethod
    def join(cls, parts: Sequence["Utterance"]) -> "Utterance":
        return replace(parts[0], windows=[window for part in parts for window in part.windows])

    @property
    def speech_s(self) -> float:
        return sum(window.speech_s for window in self.windows)

    def rows(self, name: FeatureName) -> Floats:
        """One feature of every window, stacked: (n_frames, n_units or n_windows, n_features)."""
        if len(self.windows) == 1:
            return np.atleast_2d(self.windows[0].features[name])
        return np.vstack([window.features[name] for window in self.windows])

    def statistics(self) -> Statistics:
        """The counts and sums of its MFCCs under the UBM."""
        stored = (self.memo(each.key, partial(self._collect, each)) for each in self.windows)
        return reduce(add, map(Statistics.from_arrays, stored))

    def remember(self, name: str, compute: Callable[[], Floats]) -> Floats:
        """Something costly that depends only on this speech, the UBM and what `name` says."""
        key = (name, *(window.key for window in self.windows))
        return self.memo(key, lambda: {"value": compute().astype(np.float32)})["value"]

    def _collect(self, window: WindowFeatures) -> NamedArrays:
        return collect(self.ubm, window.features["mfcc"], squares=False).to_arrays()


class Examples(Struct, frozen=True):
    """Labelled utterances.

    `labels` index the model's classes, and `cells` marks the cells of `voxage.core.ages` that each
    utterance's labels allow.
    """

    utterances: Sequence[Utterance]
    labels: Ints
    cells: Bools
    speakers: Ints
    n_classes: int
    encoders: Mapping[str, EncoderSpec] = field(default_factory=dict)  # that gave the features

    def __len__(self) -> int:
        return len(self.utterances)

    def subset(self, keep: Bools) -> "Examples":
        return self._rows(list(compress(self.utterances, keep)), np.flatnonzero(keep))

    def by_speaker(self) -> "Examples":
        """One utterance for each speaker, made of all their speech in a class."""
        groups: dict[tuple[int, int], list[int]] = {}
        for row, group in enumerate(zip(self.labels, self.speakers, strict=True)):
            groups.setdefault(group, []).append(row)
        joined = [Utterance.join([self.utterances[i] for i in rows]) for rows in groups.values()]
        return self._rows(joined, np.array([rows[0] for rows in groups.values()]))

    def _rows(self, utterances: Sequence[Utterance], rows: Ints) -> "Examples":
        labels, cells, speakers = self.labels[rows], self.cells[rows], self.speakers[rows]
        return replace(self, utterances=utterances, labels=labels, cells=cells, speakers=speakers)


class Sizes(Struct, frozen=True):
    """What a model's description says of the sizes of its arrays."""

    n_classes: int
    n_components: int  # of the UBM
    n_features: int  # of an MFCC frame
    is_full: bool  # whether covariances are
    encoders: Mapping[str, EncoderSpec]

    @property
    def mixture(self) -> Shapes:
        means = (self.n_components, self.n_features)
        covariances = (*means, self.n_features) if self.is_full else means
        return {"weights": means[:1], "means": means, "covariances": covariances}


# Utterances to log-domain class scores, (n_utterances, n_classes). A row of NaN abstains.
Scorer = Callable[[Sequence[Utterance]], Floats]


class Subsystem(Settings, frozen=True):
    """A way to score classes. Its fields are its table in a recipe; what it learns is arrays."""

    feature: ClassVar[FeatureName]
    # If so, it scores the cells of `voxage.core.ages` and not the classes, and it also learns from
    # utterances whose labels settle no class.
    knows_ages: ClassVar[bool] = False

    @property
    def needs_training_clips(self) -> bool:
        return True

    def fit(self, examples: Examples, ubm: Mixture, seed: int) -> NamedArrays:
        raise NotImplementedError

    def shapes(self, sizes: Sizes) -> Shapes:
        """Of the arrays that `fit` gives. A model file is checked against them."""
        raise NotImplementedError

    def scorer(self, arrays: NamedArrays, ubm: Mixture) -> Scorer:
        raise NotImplementedError


def stack_vectors(
    to_vector: Callable[[Utterance], Floats], utterances: Sequence[Utterance]
) -> Floats:
    """Each utterance's vector as a row of one float32 matrix, which is filled in place."""
    matrix = np.empty((0, 0), np.float32)
    for row, vector in enumerate(map_over_cores(to_vector, utterances)):
        if row == 0:
            matrix = np.empty((len(utterances), len(vector)), np.float32)
        matrix[row] = vector
    return matrix
