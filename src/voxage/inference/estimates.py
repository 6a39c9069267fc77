"""From a voice to its record. Records of files, turns, speakers and calls are all made here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from msgspec import structs

from voxage.core.ages import AGES
from voxage.core.arrays import Floats
from voxage.core.labels import AGE_GROUP_OF, GENDER_OF
from voxage.core.records import Record
from voxage.inference.clustering import Embeddings, similarity
from voxage.inference.diarisation import Diariser, Voice
from voxage.model.classifier import Classifier, Evidence
from voxage.model.outcomes import Prior, write_prior

# The fields that say where a record comes from: `source`, and any of a corpus's row.
Origin = Mapping[str, Any]


@dataclass(frozen=True)
class Result:
    """What became of one recording. That of a user's batch has at least one record."""

    records: list[Record]
    turns: Sequence[Record] = ()  # its timeline, if one was made
    end_s: float = 0.0  # where its audio stopped
    voices: Sequence[Voice] = ()  # if they are to be pooled with others


class Estimator:
    """A model, with how its voices are found and the prior and scheme that they are read under.

    `with_ages` gives records the extra key `age_probabilities`, by year, if the model knows ages.
    `with_embedding` fills their `embedding`.
    """

    def __init__(
        self,
        diariser: Diariser,
        prior: Prior,
        scheme: str | None,
        *,
        with_ages: bool = False,
        with_embedding: bool = False,
    ) -> None:
        self.diariser, self._with_ages, classifier = diariser, with_ages, diariser.classifier
        self.classifier, self.outcomes = classifier, classifier.outcomes.regrouped(scheme)
        self.with_embedding = with_embedding
        self._log_prior = self.outcomes.log_prior(prior)
        self.settings: dict[str, Any] = {
            "model": classifier.fingerprint,
            "prior": write_prior(prior),
            "scheme": self.outcomes.scheme.name,
            "diarisation": diariser.description,
        }
        # A survey of saved records takes these out again, and may not have the model.
        temperature = classifier.description.temperature
        self._temperature = None if temperature == 1 else temperature
        shares = self.outcomes.group_shares(prior)
        self._prior_shares = shares and write_prior(
            {k: float(f"{x:.4g}") for k, x in shares.items()}
        )
        classifier.extractor.open()

    def record(
        self,
        origin: Origin,
        voice: Voice,
        *,
        number: int | None = None,
        offset_s: float = 0.0,
        damage: str | None = None,
        if_mixed: str = "people speak at the same time in most of it.",
        **fields: Any,
    ) -> Record:
        """A voice's record. `fields` are added last, and so can replace any other.

        Parameters
        ----------
        number, offset_s
            Its place among the voices of its source, and where in that the reading began.
        damage
            A warning about the recording.
        if_mixed
            The warning for a voice that turns out to be several.
        """
        note: str | None
        if voice.is_mixed:
            estimates, note = {"status": "mixed"}, if_mixed
        else:
            estimates = self.estimates(voice.evidence)
            note = too_short_warning(self.classifier, voice.evidence)
        warning = " ".join(f"{origin['source']}: {each}" for each in (damage, note) if each)
        measured: dict[str, Any] = {
            "voice": number,
            "known_as": voice.known_as,
            "first_speech_s": None if number is None else round(offset_s + voice.start_s, 3),
            "speech_s": round(voice.speech_s + voice.is_mixed * voice.overlap_s, 2),
            "warning": warning or None,
        }
        if self.with_embedding and voice.embedding and estimates["status"] == "ok":
            measured["embedding"] = voice.embedding.units[0].astype(float).round(6).tolist()
        return Record(**{**origin, **self.settings, **measured, **estimates, **fields})

    def error_record(self, origin: Origin, error: str) -> Record:
        return Record(**origin, **self.settings, status="error", error=error)

    def estimates(self, evidence: Evidence) -> dict[str, Any]:
        """A record's status and estimates: calibrate and fuse, apply the prior, and decode."""
        posterior = self.outcomes.posterior(self.classifier.calibrate(evidence)[0], self._log_prior)
        if (answer := self.outcomes.decode(posterior)) is None:
            return {"status": "no_speech"}
        label, years = answer.label, answer.years
        return {
            "status": "ok",
            "label": label,
            "gender": GENDER_OF[label],
            "age_group": AGE_GROUP_OF[label],
            **({"age": years.age, "age_low": years.low, "age_high": years.high} if years else {}),
            "probabilities": {
                x: round(answer.probabilities.get(x, 0.0), 4) for x in self.outcomes.scheme.classes
            },
            "gender_probability": round(answer.gender_probability, 4),
            "under_18": answer.under_18 and round(answer.under_18, 4),
            "prior_shares": self._prior_shares,
            "temperature": self._temperature,
            **({"columns": self._age_columns(posterior)} if self._with_ages else {}),
        }

    def by_gender(self, voices: Sequence[Voice]) -> list[Voice]:
        """The sums of the voices that are of each estimated gender."""
        sums: dict[str | None, Voice] = {}
        for voice in voices:
            gender = self.estimates(voice.evidence).get("gender")
            sums[gender] = sums[gender] + voice if gender in sums else voice
        return list(sums.values())

    def as_one(self, voices: Sequence[Voice]) -> Voice:
        """Voices that are said to be one speaker's. It is mixed if two are clearly not.

        One person's voice changes with the room and the mood, so their genders must differ too.
        """
        settings, whole = self.classifier.settings.diarisation, sum(voices, Voice())
        least_s = max(settings.second_voice_s, settings.second_voice_share * whole.speech_s)
        sure = [
            voice.embedding
            for voice in self.by_gender(voices)
            if voice.embedding
            and voice.speech_s >= least_s
            and self.estimates(voice.evidence).get("gender_probability", 0) >= settings.sure_gender
        ]
        if len(sure) < 2:
            return whole
        clustering = self.diariser.clustering
        scores = similarity(Embeddings.join(sure), Embeddings.join(sure), clustering)
        return structs.replace(whole, is_mixed=bool(scores.min() < clustering.threshold))

    def _age_columns(self, posterior: Floats) -> dict[str, Any]:
        if (by_age := self.outcomes.by_age(posterior)) is None:
            return {}
        shares = by_age.round(5).tolist()
        return {"age_probabilities": dict(zip(map(str, AGES), shares, strict=True))}


def too_short_warning(classifier: Classifier, evidence: Evidence) -> str | None:
    """None unless there is some speech, but too little for an answer."""
    if not (evidence.speech_s and classifier.is_too_short(evidence)):
        return None
    return (
        f"it has only {evidence.speech_s:.2f} s of speech, and an answer needs "
        f"{classifier.settings.min_speech_s:g} s."
    )
