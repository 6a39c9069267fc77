"""Auditing a corpus: the labels and speaker ids that its voices contradict, likeliest first.

Each clip is diarised once. Its evidence is summed by speaker and label, and its embeddings are kept
by speaker. `audit_scores` then weighs each kind of fault.
"""

import logging
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from functools import cache, partial
from typing import Any, Literal, NamedTuple

import numpy as np

from voxage.batch.gathering import gather, voices_of
from voxage.core import ages
from voxage.core.arrays import Floats
from voxage.core.errors import CorpusError, UsageError, counted
from voxage.core.labels import AGE_GROUP_OF, Labels
from voxage.corpus.clips import Clip, Corpus
from voxage.evaluation import audit_scores
from voxage.evaluation.audit_scores import Neighbours
from voxage.inference.clustering import Embeddings
from voxage.inference.diarisation import Voice
from voxage.model.classifier import NO_EVIDENCE, Classifier, Evidence
from voxage.model.outcomes import Outcomes
from voxage.model.thresholds import DEFAULT_SETTINGS

Kind = Literal["gender", "age", "two_people", "two_ids"]

DEFAULT_MIN_PROBABILITY = 0.25

_PRIOR_LOG_ODDS = math.log(1 / 19)  # of each kind of fault, in any one speaker
_LEAST_LOG_EVIDENCE = -30.0
_VOICE_BREAKS_AT = 14

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class AuditFinding:
    """A doubt about one speaker, and what to listen to.

    Attributes
    ----------
    probability
        Roughly, that the fault is real, if one speaker in twenty has such a fault.
    declared, estimated
        The label and what the voice suggests, for `gender` and `age`.
    other_speaker
        The second id, for `two_ids`.
    path, row, start_s
        A clip of the speaker, its row in the corpus, and where in the file the voice begins.
    other_path, other_row, other_start_s
        The clip to compare it with, for `two_people` and `two_ids`.
    """

    speaker: str | None
    kind: Kind
    probability: float
    declared: str | None = None
    estimated: str | None = None
    other_speaker: str | None = None
    path: str
    row: int
    start_s: float
    other_path: str | None = None
    other_row: int | None = None
    other_start_s: float | None = None

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


class _Excerpt(NamedTuple):
    """One voice of one clip."""

    clip: Clip
    start_s: float
    speech_s: float

    def place(self, prefix: str = "") -> dict[str, Any]:
        start_s = round((self.clip.options.start_s or 0) + self.start_s, 2)
        place = {"path": self.clip.shown_path, "row": self.clip.row, "start_s": start_s}
        return {prefix + name: value for name, value in place.items()}


@dataclass
class _Speaker:
    """An id's voices. Its evidence is kept apart for each pair of labels that its clips have."""

    evidence: dict[Labels, Evidence] = field(default_factory=dict)
    excerpts: list[_Excerpt] = field(default_factory=list)
    embeddings: list[Embeddings] = field(default_factory=list)

    @property
    def name(self) -> str | None:
        return self.excerpts[0].clip.speaker

    def add(self, clip: Clip, voice: Voice, embedding: Embeddings) -> None:
        labels = clip.age, clip.gender
        self.evidence[labels] = self.evidence.get(labels, NO_EVIDENCE) + voice.evidence
        self.excerpts.append(_Excerpt(clip, voice.start_s, voice.speech_s))
        self.embeddings.append(embedding)

    def longest(self, labels: Labels | None = None) -> _Excerpt:
        fitting = (x for x in self.excerpts if labels in (None, (x.clip.age, x.clip.gender)))
        return max(fitting, key=lambda each: each.speech_s)


def audit_labels(
    classifier: Classifier, corpus: Corpus, min_probability: float = DEFAULT_MIN_PROBABILITY
) -> list[AuditFinding]:
    """Clips that cannot be read are logged as errors, and left out."""
    if not 0 <= min_probability <= 1:
        raise UsageError(f"the least probability must be from 0 to 1, not {min_probability:g}.")
    if not any(clip.speaker or clip.age or clip.gender for clip in corpus):
        raise CorpusError(f"{corpus.source} has no `speaker`, `age` or `gender` to audit.")
    return audit_voices(classifier, find_voices(classifier, corpus), min_probability)


def find_voices(classifier: Classifier, corpus: Corpus) -> Iterator[tuple[Clip, list[Voice]]]:
    """Each clip that could be read, with its voices."""
    n_silent = 0
    for _, clip, voices, _ in gather(voices_of, [classifier], corpus, "Auditing"):
        n_silent += not voices
        yield clip, voices
    if n_silent:
        log.warning("%s too little speech to audit.", counted(n_silent, "clip has", "clips have"))


def audit_voices(
    classifier: Classifier, clips: Iterable[tuple[Clip, Sequence[Voice]]], min_probability: float
) -> list[AuditFinding]:
    """A clip that names no speaker has only its labels audited."""
    by_id: dict[object, _Speaker] = {}
    for number, (clip, voices) in enumerate(clips):
        key = clip.speaker.casefold() if clip.speaker else number
        for voice in voices:
            if voice.embedding:
                by_id.setdefault(key, _Speaker()).add(clip, voice, voice.embedding)
    speakers = list(by_id.values())
    likely = partial(_likely, min_probability)
    findings = [
        *_label_findings(classifier, speakers, likely),
        *_identity_findings(classifier, [each for each in speakers if each.name], likely),
    ]
    return [finding for _, finding in sorted(findings, key=lambda each: -each[0])]


class _Doubt(NamedTuple):
    at: int
    log_ratio: float  # which still ranks findings whose probabilities round to 1
    probability: float


_Likely = Callable[[Floats], list[_Doubt]]


def _likely(min_probability: float, log_ratios: Floats) -> list[_Doubt]:
    probabilities = np.exp(-np.logaddexp(0, -(log_ratios + _PRIOR_LOG_ODDS)))
    chosen = np.flatnonzero((probabilities >= min_probability) & np.isfinite(log_ratios))
    return [
        _Doubt(at, log_ratios[at], round(float(probabilities[at]), 3)) for at in chosen.tolist()
    ]


def _label_findings(
    classifier: Classifier, speakers: Sequence[_Speaker], likely: _Likely
) -> Iterator[tuple[float, AuditFinding]]:
    outcomes, grid = classifier.outcomes, _whole_grid(classifier)
    rows = [(each, labels) for each in speakers for labels in each.evidence if any(labels)]
    likelihoods = np.empty((len(rows), len(ages.CELL_AGES)), np.float32)
    for row, (speaker, labels) in enumerate(rows):
        log_evidence = classifier.calibrate(speaker.evidence[labels])[0]
        likelihoods[row] = np.exp(_on_grid(outcomes, grid, log_evidence))
    prior = np.exp(grid.log_prior("population")).astype(np.float32)
    prior /= prior.sum()
    ages_of = cache(lambda age, is_child: grid.allowed(age, "child" if is_child else None))
    declared = np.array([ages_of(age, gender == "child") for _, (age, gender) in rows], bool)
    declared = declared.reshape(likelihoods.shape)
    genders = np.array([gender or "" for _, (_, gender) in rows], str)
    is_grown = declared @ (ages.CELL_AGES > _VOICE_BREAKS_AT)

    def finding(kind: Kind, row: int, doubt: _Doubt) -> tuple[float, AuditFinding]:
        speaker, (age, gender) = rows[row]
        estimated: str | None
        if kind == "gender":
            said, estimated = gender, "female" if gender == "male" else "male"
        else:
            said, estimated = str(age or gender), _age_of(classifier, speaker.evidence[age, gender])
        return doubt.log_ratio, AuditFinding(
            speaker=speaker.name,
            kind=kind,
            probability=doubt.probability,
            declared=said,
            estimated=estimated,
            **speaker.longest((age, gender)).place(),
        )

    sexed = np.flatnonzero((genders == "female") | (genders == "male"))
    ratios = audit_scores.gender_log_ratios(
        likelihoods[sexed], prior, declared[sexed], genders[sexed] == "male", is_grown[sexed]
    )
    yield from (finding("gender", sexed[each.at], each) for each in likely(ratios))
    aged = np.flatnonzero(~declared.all(axis=1))
    ratios = audit_scores.age_log_ratios(likelihoods[aged], prior, declared[aged])
    yield from (finding("age", aged[each.at], each) for each in likely(ratios))


def _whole_grid(classifier: Classifier) -> Outcomes:
    """Every cell of gender and age, whichever outcomes the model has."""
    scheme, age_prior = classifier.outcomes.scheme, classifier.settings.age_prior
    classes = tuple(set(filter(None, ages.cell_classes(scheme))))
    shares = np.ones(len(ages.CELL_AGES))
    return Outcomes.of(scheme, classes, shares, age_prior or DEFAULT_SETTINGS.age_prior)


def _on_grid(outcomes: Outcomes, grid: Outcomes, log_evidence: Floats) -> Floats:
    """A model says nothing for or against a class that it does not know, or if it abstains."""
    by_cell = np.zeros(len(grid.class_of))
    if outcomes.cells is not None:
        by_cell[outcomes.cells] = log_evidence
    else:
        by_class = dict(zip(outcomes.classes, log_evidence, strict=True))
        by_cell = np.array([by_class.get(label, 0) for label in grid.classes])[grid.class_of]
    return np.nan_to_num(by_cell).clip(_LEAST_LOG_EVIDENCE)


def _age_of(classifier: Classifier, evidence: Evidence) -> str | None:
    """In years, or the age group if the model knows only classes."""
    outcomes = classifier.outcomes
    posterior = outcomes.posterior(
        classifier.calibrate(evidence)[0], outcomes.log_prior("population")
    )
    if (answer := outcomes.decode(posterior)) is None:
        return None
    return f"{answer.years.age:.0f}" if answer.years else AGE_GROUP_OF[answer.label]


def _identity_findings(
    classifier: Classifier, speakers: Sequence[_Speaker], likely: _Likely
) -> Iterator[tuple[float, AuditFinding]]:
    if not speakers:
        return
    settings = classifier.settings.diarisation.clustering
    totals, splits = [], []
    for number, speaker in enumerate(speakers):
        items = Embeddings.join(speaker.embeddings)
        totals.append(items.pooled(np.zeros(len(items), int)))
        if len(items) > 1:
            splits.append((number, *audit_scores.lowest_split(items, settings)))
    neighbours = Neighbours.of(Embeddings.join(totals), settings)

    backgrounds = neighbours.backgrounds[[each[0] for each in splits]]
    ratios = audit_scores.split_log_ratios(np.array([each[1] for each in splits]), backgrounds)
    for doubt in likely(ratios):
        number, _, major, minor = splits[doubt.at]
        excerpts = speakers[number].excerpts
        yield _pair_finding("two_people", doubt, excerpts[major], excerpts[minor])

    if len(pairs := neighbours.pairs()):
        agree = np.array([_labels_agree(speakers[i], speakers[j]) for i, j in pairs.tolist()])
        for doubt in likely(neighbours.log_ratios(pairs, agree, settings)):
            first, second = (speakers[number].longest() for number in pairs[doubt.at])
            yield _pair_finding("two_ids", doubt, first, second)


def _pair_finding(
    kind: Kind, doubt: _Doubt, first: _Excerpt, second: _Excerpt
) -> tuple[float, AuditFinding]:
    return doubt.log_ratio, AuditFinding(
        speaker=first.clip.speaker,
        kind=kind,
        probability=doubt.probability,
        other_speaker=second.clip.speaker if kind == "two_ids" else None,
        **first.place(),
        **second.place("other_"),
    )


def _labels_agree(first: _Speaker, second: _Speaker) -> bool:
    """Whether one person could have given both, a year apart."""
    (age, gender), (other_age, other_gender) = (next(iter(x.evidence)) for x in (first, second))
    if {gender, other_gender} == {"female", "male"}:
        return False
    if age is None or other_age is None:
        return True
    return max(age.low, other_age.low) <= min(age.high, other_age.high) + 1
