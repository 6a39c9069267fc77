"""From recordings to records."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np

from voxage.analysis.inputs import Item
from voxage.analysis.records import Record
from voxage.arrays import Floats, log_softmax
from voxage.audio import Recording
from voxage.errors import AudioError
from voxage.labels import AGE_GROUP_OF, CLASSES, GENDER_OF
from voxage.model.classifier import Classifier
from voxage.model.evidence import Evidence
from voxage.parallel import map_over_cores


def predict_items(
    classifier: Classifier, items: Iterable[Item], log_prior: Floats
) -> Iterator[list[Record]]:
    """Each item's records, in order, worked out over all cores."""
    return map_over_cores(partial(_predict_item, classifier, log_prior), items)


def _predict_item(classifier: Classifier, log_prior: Floats, item: Item) -> list[Record]:
    record = partial(Record, source=item.name, **item.row_fields)
    if item.error:
        return [record(status="error", error=item.error)]
    recording = Recording(item.source, item.options)
    try:
        voices = classifier.listen(recording)
    except AudioError as error:
        return [record(status="error", error=f"{item.name}: {error}")]
    return [
        record(
            channel=voice.channel,
            duration_s=round(recording.duration_s, 3),
            speech_s=round(voice.speech_s, 2),
            warning=recording.warning and f"{item.name}: {recording.warning}",
            **_estimates(classifier, voice.total, log_prior),
        )
        for voice in voices
    ]


def _estimates(
    classifier: Classifier, evidence: Evidence | None, log_prior: Floats
) -> dict[str, Any]:
    log_evidence = classifier.log_posteriors(evidence)[0]
    if np.isnan(log_evidence).any():
        return {"status": "no_speech"}
    posterior = np.exp(log_softmax(log_evidence + log_prior))
    label = classifier.classes[posterior.argmax()]
    known = dict(zip(classifier.classes, posterior.round(4).tolist(), strict=True))
    return {
        "status": "ok",
        "label": label,
        "gender": GENDER_OF[label],
        "age_group": AGE_GROUP_OF[label],
        "probabilities": dict.fromkeys(CLASSES, 0.0) | known,
    }
