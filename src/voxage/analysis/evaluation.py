"""Scoring a model against a labelled corpus."""

import logging
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from voxage.arrays import Floats
from voxage.audio import Recording, TelephoneRecording
from voxage.corpus import Clip, Corpus
from voxage.errors import AudioError, CorpusError
from voxage.features.listening import sole_voice
from voxage.metrics import Scores
from voxage.model.classifier import Classifier
from voxage.model.scoring import score_evidence
from voxage.parallel import map_over_cores
from voxage.progress import track

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Evaluation:
    """Classes under the balanced prior, and ages under the default one.

    A clip with no answer counts as wrong.
    """

    scheme: str
    overall: Scores
    subsystems: dict[str, Scores]
    n_clips: int
    n_unanswered: int  # no speech was found, or the file could not be read
    n_unreadable: int

    def to_dict(self) -> dict[str, Any]:
        return {
            "overall": self.overall.summary(),
            "subsystems": {name: scores.summary() for name, scores in self.subsystems.items()},
            "scheme": self.scheme,
            "clips": self.n_clips,
            "unanswered": self.n_unanswered,
            "unreadable": self.n_unreadable,
            "left_out": {
                task: self.n_clips - each.n_scored for task, each in self.overall.tasks.items()
            },
        }


def evaluate_classifier(
    classifier: Classifier,
    corpus: Corpus,
    scheme_name: str | None = None,
    *,
    telephone: bool = False,
) -> Evaluation:
    """Hear each clip as `predict` would, and score it in each task that its labels settle."""
    outcomes = classifier.outcomes.regrouped(scheme_name)
    scheme, labels = outcomes.scheme, [(clip.age, clip.gender) for clip in corpus]
    if not any(age or scheme.gender(age, gender) for age, gender in labels):
        raise CorpusError(f"{corpus.source} has no `age` or `gender` to score against.")
    heard = hear_clips(classifier, corpus, telephone=telephone)
    log_evidence = np.stack(
        [classifier.calibrate(None) if each is None else each for each in heard]
    )
    overall, *subsystems = (
        score_evidence(outcomes, rows, labels) for rows in log_evidence.swapaxes(0, 1)
    )
    return Evaluation(
        scheme=scheme.name,
        overall=overall,
        subsystems=dict(zip(classifier.subsystem_names, subsystems, strict=True)),
        n_clips=len(corpus),
        n_unanswered=int(np.isnan(log_evidence[:, 0, 0]).sum()),
        n_unreadable=sum(each is None for each in heard),
    )


def hear_clips(classifier: Classifier, corpus: Corpus, *, telephone: bool) -> list[Floats | None]:
    """Each clip's calibrated log evidence, or None if it cannot be read."""
    results = map_over_cores(partial(_hear_clip, classifier, corpus, telephone), corpus)
    return list(track(results, "Evaluating", len(corpus)))


def _hear_clip(
    classifier: Classifier, corpus: Corpus, telephone: bool, clip: Clip
) -> Floats | None:
    recording = (TelephoneRecording if telephone else Recording)(clip.path, clip.options)
    try:
        evidence = sole_voice(classifier.listen(recording))
    except AudioError as error:
        log.error("%s: %s: %s", corpus.locate(clip), clip.path, error)
        return None
    if recording.warning:
        log.warning("%s: %s", clip.path, recording.warning)
    return classifier.calibrate(evidence)
