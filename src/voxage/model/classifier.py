"""A trained model, which is a recipe plus arrays; and its evidence, which adds up over windows."""

import hashlib
import json
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta, Struct

from voxage.audio import Recording
from voxage.core.arrays import Floats, NamedArrays, unnest
from voxage.core.labels import get_scheme
from voxage.core.metrics import ScoreSummary, Task
from voxage.encoders import NAMES, Encoder, EncoderSpec
from voxage.encoders.speaker import SpeakerEncoder
from voxage.features.onnx_session import Device
from voxage.features.speech import Vad, VadSettings
from voxage.features.windows import Channel, Window
from voxage.gmm.mixture import Mixture
from voxage.model.adaptation import EMBEDDED, Adaptation
from voxage.model.fusion import Fusion
from voxage.model.outcomes import Outcomes
from voxage.model.recipe import Recipe
from voxage.model.thresholds import InferenceSettings
from voxage.subsystems.base import Utterance, WindowFeatures
from voxage.subsystems.extraction import SPEAKER_ENCODER


class Evidence(Struct, frozen=True):
    """The accumulator: scores, each weighted by the seconds of speech that it came from.

    Attributes
    ----------
    weighted_scores : ndarray of shape (n_subsystems, n_outcomes)
    answered_s : ndarray of shape (n_subsystems, 1), or a number
        The speech on which each subsystem did not abstain.
    """

    weighted_scores: Floats
    answered_s: Floats | float
    speech_s: float

    @classmethod
    def of_window(cls, scores: Floats, speech_s: float) -> "Evidence":
        """From scores of shape (n_subsystems, n_outcomes), in which a row of NaN abstains."""
        answered = np.isfinite(scores.sum(axis=1, keepdims=True))
        return cls(speech_s * np.where(answered, scores, 0), speech_s * answered, speech_s)

    def __add__(self, other: "Evidence") -> "Evidence":
        return Evidence(
            self.weighted_scores + other.weighted_scores,
            self.answered_s + other.answered_s,
            self.speech_s + other.speech_s,
        )

    @property
    def scores(self) -> Floats:
        """The mean over the speech; NaN for a subsystem that abstained throughout."""
        return self.weighted_scores / np.where(self.answered_s > 0, self.answered_s, np.nan)


# The zero of the sum. It broadcasts to any shape, and widens no type.
NO_EVIDENCE = Evidence(np.zeros((), np.float32), 0.0, 0.0)


DETECTOR = "speech_detector"  # its name among the graphs


class Provenance(Struct, frozen=True):
    """What a model was made from, in counts. It holds no path and no speaker's name."""

    voxage_version: str
    clips: int
    speech_hours: float
    speakers: dict[str, int]  # by class
    tuning_speakers: int
    tuning_scores: dict[str, ScoreSummary]  # cross-fitted; `overall`, then each subsystem
    enrolled_clips: int = 0  # a long clip counts once for each window
    embedded_scores: ScoreSummary | None = None  # the embedded model's, on the tuning speakers


class Description(Struct, frozen=True):
    """The readable part of a model."""

    recipe: Recipe
    classes: tuple[str, ...]
    provenance: Provenance
    speech_detector: VadSettings
    encoders: dict[str, EncoderSpec]
    inference: InferenceSettings
    converted_from_format: int | None = None
    # How many times its calibration has softened the evidence, for the sake of strange corpora.
    temperature: Annotated[float, Meta(ge=1, le=100)] = 1.0
    # If set, `classes` are those that it learned in this task. The embedded model gives the rest.
    adapted_task: Task | None = None


class Classifier:
    """Gathers evidence from recordings, and calibrates it.

    `graphs` holds the ONNX graphs of its VAD and its encoders. With the description
    and the arrays they decide every answer, so a model never depends on a later release.
    """

    def __init__(
        self,
        description: Description,
        arrays: NamedArrays,
        graphs: dict[str, bytes],
        device: Device = "cpu",
    ) -> None:
        self.device = device  # of its encoders
        self.description, self.arrays, self.graphs = description, arrays, graphs
        self.recipe = recipe = description.recipe
        self.outcomes = self.learned = Outcomes.of(
            get_scheme(recipe.scheme),
            description.classes,
            arrays.get("cell_shares"),
            description.inference.age_prior,
        )
        self.adaptation: Adaptation | None = None
        if task := description.adapted_task:
            scheme, age_prior = self.learned.scheme, self.learned.age_prior
            self.outcomes = Outcomes.of(scheme, scheme.classes, arrays["cell_shares"], age_prior)
            self.adaptation = Adaptation(
                self.outcomes, self.learned, task, unnest(EMBEDDED, arrays)
            )
        self.settings = description.inference
        own_graph = graphs.get(SPEAKER_ENCODER)
        self.extractor = recipe.extractor(
            {
                name: Encoder(graphs[name], spec, device)
                for name, spec in description.encoders.items()
            },
            Vad(graphs[DETECTOR], description.speech_detector),
            SpeakerEncoder(own_graph, Path(f"{SPEAKER_ENCODER}.onnx")) if own_graph else None,
        )
        self.tracker = description.encoders[self.extractor.tracker]
        self.ubm = Mixture.from_arrays(unnest("ubm", arrays))
        subsystems = recipe.subsystems.chosen()
        self.subsystem_names = tuple(subsystems)
        self._scorers = [
            subsystem.scorer(unnest(name, arrays), self.ubm)
            for name, subsystem in subsystems.items()
        ]
        self.fusion = Fusion.from_arrays(
            unnest("fusion", arrays), len(subsystems), recipe.fusion.method
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Classifier, (self.description, self.arrays, self.graphs, self.device)

    @cached_property
    def fingerprint(self) -> str:
        """Stands for all that decides its answers. Its letters make a spreadsheet keep it."""
        digest = hashlib.sha256()
        for name in sorted(self.arrays):
            digest.update(np.ascontiguousarray(self.arrays[name]).data)
        # A converted model keeps the fingerprint that its saved results carry, so they resume.
        is_converted = (description := self.description).converted_from_format == 1
        for name in sorted(self.recipe.features & NAMES if is_converted else self.graphs):
            digest.update(self.graphs[name])
        if not is_converted:
            settings = (description.speech_detector, description.encoders, description.inference)
            # A 3 that was written in code comes back from a file as 3.0.
            plain = json.loads(msgspec.json.encode([self.recipe, *settings]), parse_int=float)
            digest.update(json.dumps(plain, sort_keys=True).encode())
        return f"vx-{digest.hexdigest()[:12]}"

    def score_recording(self, recording: Recording) -> list[Channel[Evidence]]:
        """The evidence of each channel, with all its speech taken as one voice."""
        return self.extractor.sum_windows(recording, self.score_window)

    def score_window(self, window: Window) -> Evidence:
        return self.score_features(WindowFeatures(self.extractor(window)))

    def score_features(self, window: WindowFeatures) -> Evidence:
        """The evidence of one window, which every subsystem takes as an utterance."""
        batch = [Utterance.alone(window, self.ubm)]
        scores = np.concatenate([self.learned.spread(score(batch)) for score in self._scorers])
        if self.adaptation:
            scores = self.adaptation.widened(scores, window)
        return Evidence.of_window(scores, window.speech_s)

    def is_too_short(self, evidence: Evidence) -> bool:
        """Whether it comes from too little speech for an answer."""
        return round(evidence.speech_s, 2) < self.settings.min_speech_s

    def calibrate(self, evidence: Evidence | None) -> Floats:
        """Log evidence of the outcomes: a row for the fused system, then one for each subsystem.

        A row is NaN if there is no answer.
        """
        if evidence is None or not evidence.speech_s or self.is_too_short(evidence):
            return np.full((1 + len(self._scorers), len(self.outcomes.class_of)), np.nan)
        scores, adaptation = evidence.scores, self.adaptation
        own = scores[:-1, adaptation.is_learned] if adaptation else scores
        rows: Floats = self.fusion(self.learned, own[None], np.array([evidence.speech_s]))[0]
        return adaptation(rows, scores[-1], evidence.speech_s) if adaptation else rows
