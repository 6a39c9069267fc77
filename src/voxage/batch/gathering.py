"""The evidence or the voices of each clip of a labelled corpus, for evaluations and audits."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from voxage.audio import Recording, TelephoneRecording
from voxage.batch.jobs import Job, Result
from voxage.batch.running import run_batch
from voxage.core.parallel import track
from voxage.core.watchdog import current_timeout_s, map_guarded
from voxage.corpus.clips import Clip, Corpus, decoding_order
from voxage.features.windows import single_total
from voxage.inference.diarisation import Diariser, Voice
from voxage.inference.estimates import Estimator
from voxage.model.classifier import Classifier, Evidence

Found = TypeVar("Found")
Work = Callable[[Sequence[Classifier], Recording], Found]

# Threads start at once, but share Python's lock. From here on, workers repay their start.
_WORKERS_FROM_CLIPS = 400

log = logging.getLogger(__name__)


def evidence_of(classifiers: Sequence[Classifier], recording: Recording) -> list[Evidence | None]:
    """Each model's, with all the speech taken as one voice."""
    return [single_total(classifier.score_recording(recording)) for classifier in classifiers]


def voices_of(classifiers: Sequence[Classifier], recording: Recording) -> list[Voice]:
    """Those that one model finds, with enough speech for an answer."""
    (classifier,) = classifiers
    voices = single_total(Diariser(classifier, expects_one=True)(recording)) or []
    return [each for each in voices if not classifier.is_too_short(each.evidence)]


def gather(
    work: Work[Found],
    classifiers: Sequence[Classifier],
    corpus: Corpus,
    description: str,
    *,
    telephone: bool = False,
) -> Iterator[tuple[int, Clip, Found, float]]:
    """Each readable clip's index, itself, its result and its seconds. The others are logged."""
    for classifier in classifiers:
        classifier.extractor.open()
    job, clips = _Gatherer(work, classifiers, telephone), list(corpus)
    order = decoding_order(clips)
    ordered = (clips[index] for index in order)
    # The other models spend their time outside Python, and each worker would hold a copy.
    is_light = all(x.recipe.features == {"compact"} and x.device == "cpu" for x in classifiers)
    if is_light and len(clips) >= _WORKERS_FROM_CLIPS:
        results = run_batch(job, ordered, timeout_s=current_timeout_s(), in_groups=True)
    else:
        results = map_guarded(job, ordered, job.unreadable)
    for index, result in zip(order, track(results, description, len(clips)), strict=True):
        assert isinstance(result, _Gathered)
        clip = clips[index]
        if result.cause:
            corpus.log_error(clip, result.cause)
            continue
        if result.warning:
            log.warning("%s: %s", clip.shown_path, result.warning)
        yield index, clip, result.found, result.end_s


@dataclass(frozen=True)
class _Gathered(Result):
    """It has no records. `cause` says why a clip could not be read."""

    found: Any = None
    warning: str | None = None
    cause: str | None = None


class _Gatherer(Job):
    def __init__(self, work: Work[Any], classifiers: Sequence[Classifier], telephone: bool) -> None:
        super().__init__(Estimator(Diariser(classifiers[0]), "population", None))
        self._find, self._classifiers, self._telephone = work, classifiers, telephone
        self.key += (work.__name__, telephone, *(each.fingerprint for each in classifiers))

    def unreadable(self, clip: Clip, cause: str) -> Result:
        return _Gathered([], cause=cause)

    def _work(self, clip: Clip, recording: Recording) -> Result:
        if self._telephone:
            recording = TelephoneRecording(clip.source, clip.options)
        found = self._find(self._classifiers, recording)
        return _Gathered([], end_s=recording.duration_s, found=found, warning=recording.warning)
