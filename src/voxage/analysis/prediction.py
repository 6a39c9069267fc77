"""From recordings to records."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np

from voxage.analysis.inputs import Item
from voxage.analysis.records import Record
from voxage.audio import Recording
from voxage.errors import AudioError
from voxage.labels import AGE_GROUP_OF, CLASSES, GENDER_OF
from voxage.model.classifier import Classifier
from voxage.model.evidence import Evidence
from voxage.model.priors import Prior, log_prior
from voxage.parallel import map_over_cores


class Predictor:
    """A model, with the prior and the scheme that its evidence is read under."""

    def __init__(self, classifier: Classifier, prior: Prior, scheme: str | None) -> None:
        self._classifier, self._outcomes = classifier, classifier.outcomes.regrouped(scheme)
        self._log_prior = log_prior(prior, self._outcomes.classes)
        classifier.extractor.open()

    def __call__(self, items: Iterable[Item]) -> Iterator[list[Record]]:
        """Each item's records, in order, worked out over all cores."""
        return map_over_cores(self._records, items)

    def _records(self, item: Item) -> list[Record]:
        record = partial(Record, source=item.name, **item.row_fields)
        if item.error:
            return [record(status="error", error=item.error)]
        recording = Recording(item.source, item.options)
        try:
            voices = self._classifier.listen(recording)
        except AudioError as error:
            return [record(status="error", error=f"{item.name}: {error}")]
        return [
            record(
                channel=voice.channel,
                duration_s=round(recording.duration_s, 3),
                speech_s=round(voice.speech_s, 2),
                warning=recording.warning and f"{item.name}: {recording.warning}",
                **self._estimates(voice.total),
            )
            for voice in voices
        ]

    def _estimates(self, evidence: Evidence | None) -> dict[str, Any]:
        outcomes, log_evidence = self._outcomes, self._classifier.calibrate(evidence)[0]
        if np.isnan(log_evidence).any():
            return {"status": "no_speech"}
        posterior = outcomes.posterior(log_evidence, self._log_prior)
        by_class = posterior @ outcomes.membership
        label, years = outcomes.classes[by_class.argmax()], outcomes.age(posterior)
        known = dict(zip(outcomes.classes, by_class.round(4).tolist(), strict=True))
        return {
            "status": "ok",
            "label": label,
            "gender": GENDER_OF[label],
            "age_group": AGE_GROUP_OF[label],
            **({"age": years.age, "age_low": years.low, "age_high": years.high} if years else {}),
            "probabilities": dict.fromkeys(CLASSES, 0.0) | known,
        }
