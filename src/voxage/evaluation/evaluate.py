"""Scoring a model on a labelled corpus.

Each clip is taken to hold one speaker, as its manifest says. `evaluate_classifier` checks the
request, gathers each clip's evidence, pools it into units, and scores those.
"""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, is_dataclass
from functools import reduce
from operator import add
from typing import Any, Literal, Self, get_args

import numpy as np

from voxage.batch.gathering import evidence_of, gather
from voxage.core.arrays import Floats, Ints
from voxage.core.errors import CorpusError, UsageError, option
from voxage.core.labels import OLDEST_AGE, Labels, Scheme, get_scheme
from voxage.core.metrics import Predictions, Scores
from voxage.corpus import Clip, Corpus
from voxage.corpus.speakers import number_speakers
from voxage.evaluation import breakdowns
from voxage.evaluation.bootstrap import N_RESAMPLES, ClassScores, Intervals, resample_scores
from voxage.evaluation.breakdowns import Breakdown, Decade
from voxage.evaluation.calibration import Reliability, measure_calibration
from voxage.evaluation.outside import Answers, OutsidePredictions
from voxage.model.classifier import Classifier, Evidence
from voxage.model.outcomes import Outcomes, Prior, predictions_of, write_prior

Unit = Literal["utterance", "speaker"]
System = Classifier | OutsidePredictions

# Each model's evidence, which is None if it found no speech; or None if the clip cannot be read.
ClipEvidence = list[Evidence | None] | None

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Comparison:
    other: Intervals  # the other model's own scores
    difference: Intervals  # the evaluated model's minus the other's, resample by resample


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """A model's scores on a corpus. It holds no path and no speaker's name.

    With no `prior`, classes are decided under the balanced prior, and ages under the default one.
    With one, both are as `predict` gives them. A unit is a clip or a speaker. One with no answer
    counts as wrong.
    """

    scheme: str
    overall: Scores
    subsystems: dict[str, Scores]
    unit: Unit
    telephone: bool
    seed: int

    n_clips: int
    n_speakers: int
    n_units: int
    n_unanswered: int  # units in which no speech was found, or that could not be read
    n_unreadable: int  # clips

    intervals: dict[str, Intervals]  # of `overall`, then of each subsystem
    classes: dict[str, dict[str, ClassScores]]  # by task, then by class
    calibration: dict[str, Reliability | None]  # by task
    decades: list[Decade]
    breakdowns: dict[str, Breakdown]  # by `gender`, `age_group` and `duration`
    columns: dict[str, Breakdown]  # by each column that was asked for
    comparison: Comparison | None
    prior: str | None = None
    as_predicted: Intervals | None = None  # a model's, under the default prior, if none was given
    is_outside: bool = False  # whether it scores predictions that were made elsewhere

    @property
    def left_out(self) -> dict[str, int]:
        """The units whose labels do not settle each task."""
        return {task: self.n_units - each.n_scored for task, each in self.overall.tasks.items()}

    def to_dict(self) -> dict[str, Any]:
        details = ("intervals", "classes", "calibration", "decades", "breakdowns", "columns")
        return {
            "overall": self.overall.summary(),
            "subsystems": {name: scores.summary() for name, scores in self.subsystems.items()},
            "scheme": self.scheme,
            "prior": self.prior,
            "clips": self.n_clips,
            "unanswered": self.n_unanswered,
            "unreadable": self.n_unreadable,
            "left_out": self.left_out,
            "unit": self.unit,
            "units": self.n_units,
            "speakers": self.n_speakers,
            "telephone": self.telephone,
            "resamples": N_RESAMPLES,
            "seed": self.seed,
            "confusions": {
                task: {"classes": list(each.classes), "counts": each.counts.tolist()}
                for task, each in self.overall.tasks.items()
            },
            **{
                name: _plain(getattr(self, name))
                for name in (*details, "comparison", "as_predicted")
            },
        }


@dataclass(frozen=True)
class Units:
    """What gets one answer: each clip, or all of a speaker's clips together."""

    rows: list[list[int]]  # each one's clips
    labels: list[Labels]
    speakers: Ints

    @classmethod
    def of(cls, corpus: Corpus, unit: Unit) -> Self:
        """Every clip by itself. One that names no speaker is given a speaker of its own."""
        if unit not in get_args(Unit):
            raise UsageError(f"the unit must be utterance or speaker, not {unit!r}.")
        speakers = number_speakers([clip.speaker or "" for clip in corpus])
        if unnamed := [row for row, clip in enumerate(corpus) if not clip.speaker]:
            if unit == "speaker":
                where = corpus.locate(corpus.clips[unnamed[0]])
                raise CorpusError(
                    f"{where}: it has no `speaker`, which `{option('unit', 'speaker')}` needs."
                )
            log.warning(
                "Clips that name no `speaker`: %d. Each counts as a speaker of its own, so if "
                "people recur among them, the intervals are too narrow.",
                len(unnamed),
            )
            speakers[unnamed] = speakers.max() + 1 + np.arange(len(unnamed))
        labels = [(clip.age, clip.gender) for clip in corpus]
        return cls([[row] for row in range(len(corpus))], labels, speakers)

    def by_speaker(self, values: Sequence[str] | None = None) -> "Units":
        """Join the clips that share a speaker, labels and, if they are given, a value."""
        groups = defaultdict(list)
        for row, speaker in enumerate(self.speakers.tolist()):
            groups[speaker, self.labels[row], values and values[row]].append(row)
        firsts = [rows[0] for rows in groups.values()]
        return Units(list(groups.values()), [self.labels[i] for i in firsts], self.speakers[firsts])

    def pool(self, evidence: Sequence[Evidence | None]) -> list[Evidence | None]:
        """Each unit's total, from each clip's evidence. None stands for no speech."""
        by_unit = ([each for row in rows if (each := evidence[row])] for rows in self.rows)
        return [reduce(add, parts) if parts else None for parts in by_unit]

    def speech_s(self, evidence: Sequence[Evidence | None]) -> Floats:
        return np.array([each.speech_s if each else 0.0 for each in self.pool(evidence)])


@dataclass(frozen=True)
class _ModelEvidence:
    """A model under the evaluation's scheme, with its evidence from each clip."""

    classifier: Classifier
    outcomes: Outcomes
    evidence: Sequence[Evidence | None]
    prior: Prior | None

    def log_evidence(self, units: Units) -> Floats:
        """Of shape (n_systems, n_units, n_outcomes): the fused system, then each subsystem."""
        # A lone subsystem is the whole model, and need not be scored twice.
        n_systems = 1 if len(self.classifier.subsystem_names) == 1 else None
        rows = [self.classifier.calibrate(each)[:n_systems] for each in units.pool(self.evidence)]
        return np.stack(rows, axis=1)

    def predictions(self, units: Units) -> Predictions:
        """Of the fused system."""
        return predictions_of(self.outcomes, self.log_evidence(units)[0], units.labels, self.prior)


def _predictions(system: _ModelEvidence | Answers, units: Units) -> Predictions:
    if isinstance(system, Answers):
        return system.predictions(units.rows, units.labels)
    return system.predictions(units)


def evaluate_classifier(
    system: System,
    corpus: Corpus,
    scheme_name: str | None = None,
    *,
    prior: Prior | None = None,
    telephone: bool = False,
    unit: Unit = "utterance",
    by: Sequence[str] = (),
    against: System | None = None,
    seed: int = 0,
) -> Evaluation:
    """Process each clip as `predict` would, and score each unit in the tasks its labels settle."""
    given = [system, *([against] if against else [])]
    classifiers = [each for each in given if isinstance(each, Classifier)]
    tables = [each for each in given if not isinstance(each, Classifier)]
    if not classifiers and (telephone or prior is not None):
        name = option("telephone" if telephone else "prior")
        raise UsageError(f"predictions are scored as they stand. Leave out `{name}`.")
    if classifiers and prior is None:  # so that a model and saved records are compared fairly
        prior = next((each.prior for each in tables), None)
    scheme = get_scheme(scheme_name or classifiers[0].recipe.scheme)
    outcomes = _shared_scheme(given, scheme)
    for each in outcomes:
        each.log_prior("population" if prior is None else prior)  # refuses it before any work
    _check(corpus, scheme, not isinstance(system, Classifier) or system.recipe.knows_ages, seed)
    clips = Units.of(corpus, unit)
    columns = {column: breakdowns.column_values(corpus, column, clips.speakers) for column in by}

    answers = iter([each.answers(corpus, scheme) for each in tables])
    evidence = gather_evidence(classifiers, corpus, telephone=telephone) if classifiers else []
    models = (
        _ModelEvidence(each, outcomes[i], [clip[i] if clip else None for clip in evidence], prior)
        for i, each in enumerate(classifiers)
    )
    first, *others = (next(models) if isinstance(x, Classifier) else next(answers) for x in given)
    units = clips.by_speaker() if unit == "speaker" else clips
    speakers, as_predicted = units.speakers, None
    if isinstance(first, Answers):
        predictions, speech_s = [_predictions(first, units)], None
        names: tuple[str, ...] = ()
        n_unanswered = sum(not first.is_answered(rows) for rows in units.rows)
        calibration: dict[str, Reliability | None] = dict.fromkeys(predictions[0].tasks)
    else:
        log_evidence, speech_s = first.log_evidence(units), units.speech_s(first.evidence)
        predictions = [predictions_of(first.outcomes, x, units.labels, prior) for x in log_evidence]
        names = first.classifier.subsystem_names
        n_unanswered = int(np.isnan(log_evidence[0, :, 0]).sum())
        calibration = measure_calibration(
            first.outcomes, log_evidence[0], predictions[0], speakers, seed
        )
        if prior is None:
            usual = predictions_of(first.outcomes, log_evidence[0], units.labels, "population")
            as_predicted = resample_scores([usual], speakers, seed)[0].intervals()
    resampled = resample_scores(
        [*predictions, *(_predictions(each, units) for each in others)], speakers, seed
    )
    row_of = {name: min(i, len(predictions) - 1) for i, name in enumerate(("overall", *names))}

    def by_column(values: Sequence[str]) -> breakdowns.Breakdown:
        # A speaker whose clips have several values is pooled anew for each.
        parts = clips.by_speaker(values) if unit == "speaker" else clips
        part_predictions = (
            predictions[0] if parts.rows == units.rows else _predictions(first, parts)
        )
        values = [values[rows[0]] for rows in parts.rows]
        order = breakdowns.commonest_first(values)
        return breakdowns.break_down(part_predictions, parts.speakers, values, order, seed)

    return Evaluation(
        scheme=scheme.name,
        overall=predictions[0].scores(),
        subsystems={name: predictions[row_of[name]].scores() for name in names},
        unit=unit,
        telephone=telephone,
        seed=seed,
        n_clips=len(corpus),
        n_speakers=len(np.unique(speakers)),
        n_units=len(speakers),
        n_unanswered=n_unanswered,
        n_unreadable=sum(each is None for each in evidence),
        intervals={name: resampled[row].intervals() for name, row in row_of.items()},
        classes={task: resampled[0].classes(task) for task in predictions[0].tasks},
        calibration=calibration,
        decades=breakdowns.by_decade(predictions[0].years),
        breakdowns=breakdowns.standard_breakdowns(predictions[0], speakers, speech_s, seed),
        columns={column: by_column(values) for column, values in columns.items()},
        comparison=Comparison(resampled[-1].intervals(), resampled[0].minus(resampled[-1]))
        if others
        else None,
        prior=None if prior is None else write_prior(prior),
        as_predicted=as_predicted,
        is_outside=isinstance(first, Answers),
    )


def gather_evidence(
    classifiers: Sequence[Classifier], corpus: Corpus, *, telephone: bool
) -> list[ClipEvidence]:
    gathered = gather(evidence_of, classifiers, corpus, "Evaluating", telephone=telephone)
    by_index = {index: evidence for index, _, evidence, _ in gathered}
    return [by_index.get(index) for index in range(len(corpus))]


def _shared_scheme(systems: Sequence[System], scheme: Scheme) -> list[Outcomes]:
    """Each model's outcomes under the evaluation's scheme."""
    for other in (each.outcomes for each in systems[1:] if isinstance(each, Classifier)):
        if other.cells is None and other.scheme != scheme:
            raise UsageError(
                f"the model to compare with knows only the classes of {other.scheme.name}, and "
                f"not those of {scheme.name}. Both must be scored under one scheme."
            )
    return [x.outcomes.regrouped(scheme.name) for x in systems if isinstance(x, Classifier)]


def _check(corpus: Corpus, scheme: Scheme, knows_ages: bool, seed: int) -> None:
    if not isinstance(seed, int) or seed < 0:
        raise UsageError(f"the seed must be a whole number from 0 up, not {seed!r}.")
    if not any(_is_scored(clip, scheme, knows_ages) for clip in corpus):
        raise CorpusError(
            f"{corpus.source} has no `age` or `gender` to score against. A range must settle a "
            f"gender or an age group ({scheme.describe()})."
        )


def _is_scored(clip: Clip, scheme: Scheme, knows_ages: bool) -> bool:
    if knows_ages and clip.age and clip.age.high < OLDEST_AGE:
        return True  # in years
    return scheme.stratum(clip.age, clip.gender) not in ("unsettled", "unlabelled")


def _plain(value: Any) -> Any:
    """As dictionaries, lists and rounded numbers."""
    if isinstance(value, float):
        return round(value, 4)
    if isinstance(value, list):
        return [_plain(each) for each in value]
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    return _plain(vars(value)) if is_dataclass(value) else value
