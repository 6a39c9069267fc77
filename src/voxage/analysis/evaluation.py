"""Scoring a model against a labelled corpus."""

import logging
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from voxage.arrays import Floats
from voxage.audio import Recording
from voxage.corpus import Clip, Corpus
from voxage.errors import AudioError, CorpusError
from voxage.features.listening import sole_voice
from voxage.labels import SCHEMES
from voxage.metrics import Scores, score_tasks, summarise
from voxage.model.classifier import Classifier
from voxage.model.fusion import winners
from voxage.parallel import map_over_cores
from voxage.progress import track

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Evaluation:
    """Scores under the balanced prior. A clip with no answer counts as wrong."""

    scheme: str
    overall: Scores
    subsystems: dict[str, Scores]
    n_clips: int
    n_unanswered: int  # no speech was found, or the file could not be read
    n_unreadable: int

    def to_dict(self) -> dict[str, Any]:
        return {
            "overall": summarise(self.overall),
            "subsystems": {name: summarise(scores) for name, scores in self.subsystems.items()},
            "scheme": self.scheme,
            "clips": self.n_clips,
            "unanswered": self.n_unanswered,
            "unreadable": self.n_unreadable,
            "left_out": {task: self.n_clips - each.n_scored for task, each in self.overall.items()},
        }


def evaluate_classifier(classifier: Classifier, corpus: Corpus) -> Evaluation:
    """Hear each clip as `predict` would, and score it in each task that its labels settle."""
    scheme = SCHEMES[classifier.recipe.scheme]
    labels = [(clip.age, clip.gender) for clip in corpus]
    if not any(scheme.age_group(*each) or scheme.gender(*each) for each in labels):
        raise CorpusError(f"{corpus.source} has no `age` or `gender` that can be scored against.")
    results = map_over_cores(partial(_hear_clip, classifier, corpus), corpus)
    heard = list(track(results, "Evaluating", len(corpus)))
    log_posteriors = np.stack([classifier.log_posteriors(None) if h is None else h for h in heard])
    overall, *subsystems = (
        score_tasks(scheme, labels, winners(rows, classifier.classes))
        for rows in log_posteriors.swapaxes(0, 1)
    )
    return Evaluation(
        scheme=scheme.name,
        overall=overall,
        subsystems=dict(zip(classifier.subsystem_names, subsystems, strict=True)),
        n_clips=len(corpus),
        n_unanswered=int(np.isnan(log_posteriors[:, 0, 0]).sum()),
        n_unreadable=sum(each is None for each in heard),
    )


def _hear_clip(classifier: Classifier, corpus: Corpus, clip: Clip) -> Floats | None:
    recording = Recording(clip.path, clip.options)
    try:
        evidence = sole_voice(classifier.listen(recording))
    except AudioError as error:
        log.error("%s: %s: %s", corpus.locate(clip), clip.path, error)
        return None
    if recording.warning:
        log.warning("%s: %s", clip.path, recording.warning)
    return classifier.log_posteriors(evidence)
