"""A trained model: a recipe plus arrays."""

from operator import add

import numpy as np
from msgspec import Struct

from voxage.arrays import Floats, NamedArrays, unnest
from voxage.audio import Recording
from voxage.features.extraction import extract
from voxage.features.listening import HeardVoice, Speech, listen
from voxage.gmm.mixture import Mixture
from voxage.model.evidence import Evidence
from voxage.model.fusion import Fusion
from voxage.model.recipe import Recipe
from voxage.subsystems.utterance import Utterance, Window

ScoreSummary = dict[str, dict[str, float | None]]  # by task, then by measure


class Provenance(Struct, frozen=True):
    """What a model was made from, in counts. It holds no path and no speaker's name."""

    voxage_version: str
    clips: int
    speech_hours: float
    speakers: dict[str, int]  # by class
    tuning_speakers: int
    tuning_scores: dict[str, ScoreSummary]  # cross-fitted; `overall`, then each subsystem
    enrolled_clips: int = 0


class Description(Struct, frozen=True):
    """The readable part of a model."""

    recipe: Recipe
    classes: tuple[str, ...]
    provenance: Provenance


class Classifier:
    """Gathers evidence from recordings, and turns it into calibrated log posteriors."""

    def __init__(self, description: Description, arrays: NamedArrays) -> None:
        self.description, self.arrays = description, arrays
        self.recipe, self.classes = description.recipe, description.classes
        self.ubm = Mixture.from_arrays(unnest("ubm", arrays))
        subsystems = self.recipe.subsystems.chosen()
        self.subsystem_names = tuple(subsystems)
        self._scorers = [
            subsystem.scorer(unnest(name, arrays), self.ubm)
            for name, subsystem in subsystems.items()
        ]
        method = self.recipe.fusion.method
        self.fusion = Fusion.from_arrays(unnest("fusion", arrays), len(subsystems), method)

    def listen(self, recording: Recording) -> list[HeardVoice[Evidence]]:
        """The evidence of each voice in a recording."""
        return listen(recording, self.recipe.sample_rate, self.weigh, add)

    def weigh(self, window: Speech) -> Evidence:
        """The evidence of one window, which every subsystem takes as an utterance."""
        features = extract(window, self.recipe.features, self.recipe.mfcc)
        batch = [Utterance.alone(Window(features), self.ubm)]
        scores = np.concatenate([score(batch) for score in self._scorers])
        return Evidence.of_window(scores, window.speech_s)

    def log_posteriors(self, evidence: Evidence | None) -> Floats:
        """Under a flat prior: a row for the fused system, then one for each subsystem.

        A row is NaN if there is no answer.
        """
        if evidence is None:
            return np.full((1 + len(self._scorers), len(self.classes)), np.nan)
        rows: Floats = self.fusion(evidence.scores[None], np.array([evidence.speech_s]))[0]
        return rows
