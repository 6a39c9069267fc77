"""What every subsystem is given, and what it must offer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import ClassVar

import numpy as np

from voxage.arrays import Bools, Floats, Ints, NamedArrays
from voxage.features.extraction import FeatureName
from voxage.gmm.mixture import Mixture
from voxage.parallel import map_over_cores
from voxage.settings import Settings
from voxage.subsystems.utterance import Utterance


@dataclass(frozen=True)
class Examples:
    """Labelled utterances. `labels` index the model's classes."""

    utterances: Sequence[Utterance]
    labels: Ints
    speakers: Ints
    n_classes: int

    def __len__(self) -> int:
        return len(self.utterances)

    def subset(self, keep: Bools) -> "Examples":
        utterances = list(compress(self.utterances, keep))
        return Examples(utterances, self.labels[keep], self.speakers[keep], self.n_classes)

    def by_speaker(self) -> "Examples":
        """One utterance for each speaker, made of all their speech in a class."""
        groups: dict[tuple[int, int], list[Utterance]] = {}
        for utterance, label, speaker in zip(
            self.utterances, self.labels, self.speakers, strict=True
        ):
            groups.setdefault((label, speaker), []).append(utterance)
        labels, speakers = np.array(list(groups)).T
        joined = [Utterance.join(parts) for parts in groups.values()]
        return replace(self, utterances=joined, labels=labels, speakers=speakers)


# Utterances to log-domain class scores, (n_utterances, n_classes). A row of NaN abstains.
Scorer = Callable[[Sequence[Utterance]], Floats]


class Subsystem(Settings, frozen=True):
    """A way to score classes. Its fields are its table in a recipe; what it learns is arrays."""

    feature: ClassVar[FeatureName]

    def fit(self, examples: Examples, ubm: Mixture, seed: int) -> NamedArrays:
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
