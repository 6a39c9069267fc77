"""The steps of training on one set of clips. Each is cached, so an interrupted run resumes."""

import logging
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from itertools import compress
from operator import add

import numpy as np
from msgspec import structs

from voxage.core import ages
from voxage.core.arrays import Floats, NamedArrays
from voxage.core.cache import Cache, code_digest, digest
from voxage.core.errors import CorpusError
from voxage.core.labels import OLDEST_AGE, Scheme, get_scheme
from voxage.core.metrics import Task
from voxage.core.parallel import map_over_cores, track
from voxage.corpus.speakers import balanced_weights
from voxage.gmm.em import train_ubm
from voxage.gmm.mixture import Mixture
from voxage.model.classifier import Evidence
from voxage.model.dataset import (
    ClipFeatures,
    deal_speakers,
    label_clips,
    make_examples,
    speakers_of,
    taught_labels,
)
from voxage.model.fusion import Trials
from voxage.model.outcomes import Outcomes
from voxage.model.recipe import Recipe
from voxage.subsystems.base import Examples, Scorer, Subsystem, Utterance
from voxage.subsystems.extraction import Extractor

_BATCH_CLIPS = 32
_UNSEEN_SPEAKERS = 10  # spread over all ages, so that a small corpus rules no age out
NO_UBM = Mixture(np.empty(0), np.empty((0, 0)), np.empty((0, 0)))  # for recipes without MFCCs

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Trainer:
    """Fits a UBM and subsystems to some clips, and scores other clips with them."""

    recipe: Recipe
    extractor: Extractor
    clips: Sequence[ClipFeatures]
    store: Cache
    classes: tuple[str, ...]
    task: Task = "age_gender"  # what the labels settle
    parent: "Trainer | None" = None  # of which this is a fold. They share its UBM.
    # Scoring and saving both need a fit, and the cache may be off.
    _fitted: dict[str, NamedArrays] = field(default_factory=dict, init=False)

    @property
    def scheme(self) -> Scheme:
        return get_scheme(self.recipe.scheme)

    @cached_property
    def cell_shares(self) -> Floats | None:
        """How common each gender and age is among the speakers, if the recipe knows ages."""
        if not self.recipe.knows_ages:
            return None
        # An open-ended or missing age says nothing of how the ages are spread.
        is_closed = [bool(c.clip.age and c.clip.age.high < OLDEST_AGE) for c in self.clips]
        is_known = np.repeat(is_closed, [len(each.windows) for each in self.clips])
        known = self.examples.subset(is_known | (self.examples.labels >= 0))
        weights = balanced_weights(np.zeros_like(known.labels), known.speakers)
        counts = len(np.unique(known.speakers)) * ages.smoothed_shares(known.cells, weights)
        shares: Floats = (counts + _UNSEEN_SPEAKERS / len(counts)) / (
            counts.sum() + _UNSEEN_SPEAKERS
        )
        return shares

    @cached_property
    def outcomes(self) -> Outcomes:
        return Outcomes.of(self.scheme, self.classes, self.cell_shares)

    @cached_property
    def ubm(self) -> Mixture:
        """Trained on every clip, whether or not its labels settle a class."""
        if "mfcc" not in self.recipe.features:
            return NO_UBM
        if self.parent:
            return self.parent.ubm
        frames = [window.features["mfcc"] for each in self.clips for window in each.windows]
        arrays = self.store.fetch(
            self._ubm_key, lambda: train_ubm(frames, self.recipe.ubm, self.recipe.seed).to_arrays()
        )
        return Mixture.from_arrays(arrays)

    @cached_property
    def examples(self) -> Examples:
        examples = make_examples(
            self.clips, self.scheme, self.classes, self.ubm, self._memo, self.task
        )
        specs = {name: each.spec for name, each in self.extractor.encoders.items()}
        return structs.replace(examples, encoders=specs)

    def fit(self, name: str, subsystem: Subsystem) -> NamedArrays:
        key = self._subsystem_key(name, subsystem)
        if key not in self._fitted:
            self._fitted[key] = self._fetch_fit(key, name, subsystem)
        return self._fitted[key]

    def _fetch_fit(self, key: str, name: str, subsystem: Subsystem) -> NamedArrays:
        examples, ubm = self.examples, self.ubm
        is_useful = examples.labels >= 0
        if subsystem.knows_ages:
            is_useful = (~examples.cells).sum(axis=1) > 0
        try:
            return self.store.fetch(
                key,
                lambda: subsystem.fit(examples.subset(is_useful), ubm, self.recipe.seed),
            )
        except CorpusError as error:
            raise CorpusError(f"the subsystem `{name}` cannot be trained: {error}") from None

    def trials(
        self,
        subsystems: dict[str, Subsystem],
        clips: Sequence[ClipFeatures],
        *,
        whole: bool = False,
    ) -> Trials:
        """Fit the subsystems, and score clips of other speakers with them.

        With `whole`, all the windows of a clip are one utterance.
        """
        steps = track(subsystems.items(), "Subsystems", len(subsystems))
        scores = np.stack([self._scores(*step, clips, whole) for step in steps], axis=1)
        speech_s = np.array([each.speech_s for each in clips])
        labels = label_clips(clips, self.scheme, self.classes, self.task)
        allowed = np.array(
            [
                self.outcomes.allowed(*taught_labels(each.clip, self.scheme, self.task))
                for each in clips
            ]
        )
        return Trials(self.outcomes, scores, speech_s, labels, allowed, speakers_of(clips))

    def tuning_trials(
        self, subsystems: dict[str, Subsystem], tuning: Sequence[ClipFeatures]
    ) -> Trials:
        """Those of `tuning`, and after them the training clips' if the recipe has `folds`."""
        trials = self.trials(subsystems, tuning)
        for fold, held_out in self._folds():
            try:
                trials = trials.joined(fold.trials(subsystems, held_out))
            except CorpusError as error:
                log.warning("One fold of the training speakers is not tuned on, for %s", error)
        return trials

    def _folds(self) -> Iterator[tuple["Trainer", list[ClipFeatures]]]:
        """Each fold's trainer, and the labelled clips of the speakers that it lacks."""
        if not (n_folds := self.recipe.fusion.folds):
            return
        labels = label_clips(self.clips, self.scheme, self.classes, self.task)
        folds, speakers = deal_speakers(self.clips, self.recipe, n_folds), speakers_of(self.clips)
        for fold in track(range(n_folds), "Folds", n_folds):
            # A class's only speaker has to stay in training.
            is_needed = (labels >= 0) & ~np.isin(labels, labels[folds != fold])
            is_held = (folds == fold) & ~np.isin(speakers, speakers[is_needed])
            if held_out := list(compress(self.clips, is_held & (labels >= 0))):
                yield (
                    replace(self, clips=list(compress(self.clips, ~is_held)), parent=self),
                    held_out,
                )

    def _scores(
        self, name: str, subsystem: Subsystem, clips: Sequence[ClipFeatures], whole: bool
    ) -> Floats:
        def score_clips() -> NamedArrays:
            scorer = subsystem.scorer(self.fit(name, subsystem), self.ubm)
            batches = [clips[i : i + _BATCH_CLIPS] for i in range(0, len(clips), _BATCH_CLIPS)]
            scored = map_over_cores(partial(self._score_batch, scorer, whole), batches)
            return {"scores": np.concatenate(list(track(scored, f"Scoring {name}", len(batches))))}

        key = digest(
            self._subsystem_key(name, subsystem), _keys(clips), whole, self.recipe.knows_ages
        )
        return self.store.fetch(key, score_clips)["scores"]

    def _score_batch(self, scorer: Scorer, whole: bool, clips: Sequence[ClipFeatures]) -> Floats:
        by_clip = [[Utterance([w], self.ubm, self._memo) for w in each.windows] for each in clips]
        if whole:
            by_clip = [[Utterance.join(parts)] if parts else [] for parts in by_clip]
        utterances = [utterance for parts in by_clip for utterance in parts]
        rows = iter(self.outcomes.spread(scorer(utterances))[:, None] if utterances else ())
        scores = np.full((len(clips), len(self.outcomes.class_of)), np.nan)
        for i, parts in enumerate(by_clip):
            if windows := [Evidence.of_window(next(rows), each.speech_s) for each in parts]:
                scores[i] = reduce(add, windows).scores[0]
        return scores

    def _memo(self, key: Hashable, compute: Callable[[], NamedArrays]) -> NamedArrays:
        return self.store.fetch(digest(self._ubm_key, key), compute)

    def _subsystem_key(self, name: str, subsystem: Subsystem) -> str:
        features = (
            self._ubm_key if subsystem.feature == "mfcc" else self.extractor.key(subsystem.feature)
        )
        compact = subsystem.knows_ages and self.extractor.key("compact")
        return digest(self._examples_key, features, compact, name, subsystem)

    @cached_property
    def _ubm_key(self) -> str:
        if self.parent:
            return self.parent._ubm_key
        settings = (self.extractor.key("mfcc"), self.recipe.ubm, self.recipe.seed)
        return digest(_keys(self.clips), settings, code_digest("gmm"))

    @cached_property
    def _examples_key(self) -> str:
        labels = [(each.clip.speaker, each.clip.age, each.clip.gender) for each in self.clips]
        code = code_digest("core", "corpus", "model", "subsystems")
        settings = (self.recipe.scheme, self.classes, self.task, self.recipe.seed)
        return digest(_keys(self.clips), labels, settings, code)


def _keys(clips: Sequence[ClipFeatures]) -> list[list[str]]:
    return [[window.key for window in each.windows] for each in clips]
