"""The steps of training on one set of clips. Each is cached, so an interrupted run resumes."""

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property, partial, reduce
from operator import add

import numpy as np

from voxage.arrays import Floats, Ints, NamedArrays
from voxage.cache import Cache, code_digest, digest
from voxage.corpus.speakers import number_speakers
from voxage.errors import CorpusError
from voxage.gmm.em import train_ubm
from voxage.gmm.mixture import Mixture
from voxage.labels import CLASSES, SCHEMES, Scheme
from voxage.model.calibration import Trials
from voxage.model.evidence import Evidence
from voxage.model.hearing import HeardClip
from voxage.model.recipe import Recipe
from voxage.parallel import map_over_cores
from voxage.progress import track
from voxage.subsystems.base import Examples, Scorer, Subsystem
from voxage.subsystems.utterance import Memo, Utterance

_BATCH_CLIPS = 32
_NO_UBM = Mixture(np.empty(0), np.empty((0, 0)), np.empty((0, 0)))  # for recipes without MFCCs


def label_clips(clips: Sequence[HeardClip], scheme: Scheme, classes: Sequence[str]) -> Ints:
    """Each clip's index in `classes`, or -1 if it has no speech or no such class."""
    labels = (each.windows and scheme.label(each.clip.age, each.clip.gender) for each in clips)
    return np.array([classes.index(label) if label in classes else -1 for label in labels], int)


def speakers_of(clips: Sequence[HeardClip]) -> Ints:
    return number_speakers([each.clip.speaker or "" for each in clips])


def classes_in(clips: Sequence[HeardClip], scheme: Scheme) -> tuple[str, ...]:
    return tuple(CLASSES[i] for i in np.unique(label_clips(clips, scheme, CLASSES)) if i >= 0)


def make_examples(
    clips: Sequence[HeardClip], scheme: Scheme, classes: Sequence[str], ubm: Mixture, memo: Memo
) -> Examples:
    """Every window of the clips that have one of the classes, as an utterance."""
    n_windows = [len(each.windows) for each in clips]
    labels = label_clips(clips, scheme, classes).repeat(n_windows)
    utterances = [Utterance([window], ubm, memo) for each in clips for window in each.windows]
    examples = Examples(utterances, labels, speakers_of(clips).repeat(n_windows), len(classes))
    return examples.subset(labels >= 0)


class Trainer:
    """Fits a UBM and subsystems to some clips, and scores other clips with them."""

    def __init__(
        self,
        recipe: Recipe,
        clips: Sequence[HeardClip],
        store: Cache,
        classes: tuple[str, ...] | None = None,
    ) -> None:
        self.recipe, self.clips, self.scheme = recipe, clips, SCHEMES[recipe.scheme]
        self.classes = classes or classes_in(clips, self.scheme)
        self._store = store
        self._ubm_key = digest(_keys(clips), recipe.ubm, recipe.seed, code_digest("gmm"))
        self._fitted: dict[str, NamedArrays] = {}

    @cached_property
    def ubm(self) -> Mixture:
        """Trained on every clip, whether or not its labels settle a class."""
        if "mfcc" not in self.recipe.features:
            return _NO_UBM
        frames = [window.features["mfcc"] for each in self.clips for window in each.windows]
        arrays = self._store.fetch(
            self._ubm_key, lambda: train_ubm(frames, self.recipe.ubm, self.recipe.seed).to_arrays()
        )
        return Mixture.from_arrays(arrays)

    @cached_property
    def examples(self) -> Examples:
        return make_examples(self.clips, self.scheme, self.classes, self.ubm, self._memo)

    def fit(self, name: str, subsystem: Subsystem) -> NamedArrays:
        key, ubm = self._subsystem_key(name, subsystem), self.ubm
        if key not in self._fitted:
            try:
                self._fitted[key] = self._store.fetch(
                    key, lambda: subsystem.fit(self.examples, ubm, self.recipe.seed)
                )
            except CorpusError as error:
                raise CorpusError(f"the subsystem `{name}` cannot be trained: {error}") from None
        return self._fitted[key]

    def trials(
        self, subsystems: dict[str, Subsystem], clips: Sequence[HeardClip], *, whole: bool = False
    ) -> Trials:
        """Fit the subsystems, and score clips of other speakers with them.

        With `whole`, all the windows of a clip are one utterance.
        """
        steps = track(subsystems.items(), "Subsystems", len(subsystems))
        scores = np.stack([self._scores(*step, clips, whole) for step in steps], axis=1)
        speech_s = np.array([each.speech_s for each in clips])
        labels = label_clips(clips, self.scheme, self.classes)
        return Trials(scores, speech_s, labels, speakers_of(clips))

    def _scores(
        self, name: str, subsystem: Subsystem, clips: Sequence[HeardClip], whole: bool
    ) -> Floats:
        def score_clips() -> NamedArrays:
            scorer = subsystem.scorer(self.fit(name, subsystem), self.ubm)
            batches = [clips[i : i + _BATCH_CLIPS] for i in range(0, len(clips), _BATCH_CLIPS)]
            scored = map_over_cores(partial(self._score_batch, scorer, whole), batches)
            return {"scores": np.concatenate(list(track(scored, f"Scoring {name}", len(batches))))}

        key = digest(self._subsystem_key(name, subsystem), _keys(clips), whole)
        return self._store.fetch(key, score_clips)["scores"]

    def _score_batch(self, scorer: Scorer, whole: bool, clips: Sequence[HeardClip]) -> Floats:
        by_clip = [[Utterance([w], self.ubm, self._memo) for w in each.windows] for each in clips]
        if whole:
            by_clip = [[Utterance.join(parts)] if parts else [] for parts in by_clip]
        utterances = [utterance for parts in by_clip for utterance in parts]
        rows = iter(scorer(utterances) if utterances else np.empty(0))
        scores = np.full((len(clips), len(self.classes)), np.nan)
        for i, parts in enumerate(by_clip):
            if windows := [Evidence.of_window(next(rows)[None], each.speech_s) for each in parts]:
                scores[i] = reduce(add, windows).scores[0]
        return scores

    def _memo(self, key: Hashable, compute: Callable[[], NamedArrays]) -> NamedArrays:
        return self._store.fetch(digest(self._ubm_key, key), compute)

    def _subsystem_key(self, name: str, subsystem: Subsystem) -> str:
        return digest(self._examples_key, name, subsystem)

    @cached_property
    def _examples_key(self) -> str:
        labels = label_clips(self.clips, self.scheme, self.classes).tolist()
        code = code_digest("corpus", "subsystems", "subsystems/svm")
        return digest(self._ubm_key, labels, speakers_of(self.clips).tolist(), code)


def _keys(clips: Sequence[HeardClip]) -> list[list[str]]:
    return [[window.key for window in each.windows] for each in clips]
