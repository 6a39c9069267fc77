"""What `predict` and `segment` share: from one clip to its records, whatever goes wrong."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator

from voxage.audio import Recording
from voxage.core.errors import advising, current_interface
from voxage.core.records import DIARISED_FIELDS, SPEAKER_FIELDS, TURN_FIELDS
from voxage.corpus.clips import Clip, process_clip
from voxage.inference.estimates import Estimator, Origin
from voxage.inference.estimates import Result as Result
from voxage.inference.prediction import pool_speakers, predict, predict_for_pooling
from voxage.inference.segmentation import predict_speakers, predict_with_turns, segment


class Job(ABC):
    """It is pickled to the processes that do the work."""

    fields: tuple[str, ...] = ()  # the occasional fields that it fills

    def __init__(self, estimator: Estimator) -> None:
        self.estimator = estimator
        self.interface = current_interface()  # a worker has none of its own
        self.fields += ("embedding",) * estimator.with_embedding
        self.device = estimator.classifier.device
        kind = type(self).__name__, self.fields, self.interface, self.device
        self.key: tuple[object, ...] = (*kind, *estimator.settings.values())

    def __call__(self, clip: Clip) -> Result:
        if clip.error:
            return self.failed(clip, clip.error)
        with advising(self.interface):
            return process_clip(self._work, self.unreadable, clip)

    def run_on(self, clip: Clip, recording: Recording) -> Result:
        """As a call, with a recording of the clip that the caller has made."""
        if clip.error:
            return self.failed(clip, clip.error)
        return process_clip(lambda *_: self._work(clip, recording), self.unreadable, clip)

    def unreadable(self, clip: Clip, cause: str) -> Result:
        return self.failed(clip, f"{clip.name}: {cause}")

    def failed(self, clip: Clip, error: str) -> Result:
        return Result([self.estimator.error_record(_origin(clip), error)])

    @abstractmethod
    def _work(self, clip: Clip, recording: Recording) -> Result: ...


class Predictor(Job):
    def _work(self, clip: Clip, recording: Recording) -> Result:
        return predict(self.estimator, recording, _origin(clip))


class SpeakerPredictor(Job):
    """Its results are for `pool`."""

    fields = SPEAKER_FIELDS

    def __call__(self, clip: Clip) -> Result:
        if not clip.error and not clip.row_fields.get("speaker"):
            error = (
                f"{clip.name}: it has no speaker. List it in a manifest with a `speaker` column."
            )
            return self.failed(clip, error)
        return super().__call__(clip)

    def pool(self, results: Iterable[Result]) -> Iterator[Result]:
        return pool_speakers(self.estimator, results)

    def _work(self, clip: Clip, recording: Recording) -> Result:
        return predict_for_pooling(self.estimator, recording, _origin(clip))


class Segmenter(Job):
    fields = TURN_FIELDS

    def _work(self, clip: Clip, recording: Recording) -> Result:
        return segment(self.estimator, recording, _origin(clip))


class TurnPredictor(Job):
    def _work(self, clip: Clip, recording: Recording) -> Result:
        return predict_with_turns(self.estimator, recording, _origin(clip))


class DiarisedPredictor(Job):
    """For clips with turns."""

    fields = DIARISED_FIELDS

    def _work(self, clip: Clip, recording: Recording) -> Result:
        return predict_speakers(self.estimator, recording, _origin(clip), clip.turns)


def _origin(clip: Clip) -> Origin:
    return {"source": clip.name, **clip.row_fields}
