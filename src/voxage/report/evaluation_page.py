"""An evaluation as one self-contained HTML page."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from voxage.core.errors import counted
from voxage.core.files import PathLike
from voxage.core.labels import CLASSES, get_scheme
from voxage.evaluation.bootstrap import Interval, Intervals
from voxage.evaluation.breakdowns import Breakdown, Decade
from voxage.evaluation.evaluate import Comparison, Evaluation
from voxage.report import evaluation as words
from voxage.report.evaluation import Measure, pick
from voxage.report.page import PERCENT, Cell, FigureTable, Point, Row, Scale, Scatter, write_page
from voxage.report.text import class_name, printable, with_years

_IN_YEARS = (("years", "error"), ("years", "width"))


class Heatmap(NamedTuple):
    """Each true class's answers, in percent."""

    answers: Sequence[str]
    rows: Mapping[str, Sequence[float]]
    key: Sequence[str]  # what the classes' codes stand for


def write_report(
    evaluation: Evaluation, path: PathLike, names: Mapping[str, str] | None = None
) -> None:
    """`names` head the page, to say what was scored: `{"Model": "ours", "Corpus": "calls"}`."""
    comparison, tasks = evaluation.comparison, words.scored_tasks(evaluation)
    task_names = words.task_names(evaluation.scheme)
    write_page(
        Path(path),
        "evaluation.html",
        evaluation=evaluation,
        names={role: printable(name) for role, name in (names or {}).items()},
        conditions=words.conditions(evaluation),
        method=words.interval_method(evaluation),
        cautions=list(words.cautions(evaluation)),
        unscored=[name for task, name in task_names.items() if task not in tasks],
        tasks=_task_table(evaluation, evaluation.intervals["overall"]),
        as_predicted=evaluation.as_predicted and _task_table(evaluation, evaluation.as_predicted),
        comparison=comparison and _comparison_table(evaluation, comparison),
        classes={
            task_names[task]: (_heatmap(evaluation, task), _class_table(evaluation, task))
            for task in tasks
        },
        years=_age_table(evaluation),
        ages_plot=_plot_ages(evaluation.decades),
        calibration=_calibration_table(evaluation),
        calibration_plots=_plot_calibration(evaluation),
        subsystems=_subsystem_tables(evaluation),
        breakdowns=[
            table
            for title, breakdown in words.titled_breakdowns(evaluation)
            if (table := _breakdown_table(evaluation, title, breakdown)).rows
        ],
    )


def _task_table(evaluation: Evaluation, intervals: Intervals) -> FigureTable:
    rows = []
    for task in words.scored_tasks(evaluation):
        detail = _count(evaluation, evaluation.overall[task].n_scored)
        if n_left_out := evaluation.left_out[task]:
            detail += f", {n_left_out:,} left out"
        cells = [Cell(each) for each in intervals[task].values()]
        rows.append(Row(words.task_names(evaluation.scheme)[task], detail, cells))
    return FigureTable("Task", ["UA", "WA", "Precision"], rows)


def _comparison_table(evaluation: Evaluation, comparison: Comparison) -> FigureTable:
    differences = {
        measure: difference
        for measure in words.measure_names(evaluation.scheme)
        if (difference := pick(comparison.difference, measure)).value is not None
    }
    scale, rows = Scale.holding(differences.values(), is_signed=True), []
    for measure, difference in differences.items():
        pair = [pick(each, measure) for each in (evaluation.intervals["overall"], comparison.other)]
        unit = " years" if measure in _IN_YEARS else " points"
        higher = words.verdict(difference)
        rows.append(
            Row(
                words.measure_names(evaluation.scheme)[measure],
                "no clear difference" if higher == "unclear" else f"higher for {higher}",
                [*_cells(measure, pair), Cell(difference, unit, "+z.1f", scale, 0)],
            )
        )
    return FigureTable("Score", ["This model", "The other", "Difference"], rows)


def _heatmap(evaluation: Evaluation, task: str) -> Heatmap:
    """A class that is neither true of anyone nor given to anyone gets no column."""
    confusion = evaluation.overall[task]
    names, is_true = np.array([*confusion.classes, "none"]), confusion.counts.any(axis=1)
    is_shown = confusion.counts.any(axis=0) | np.append(is_true, False)
    shares = confusion.row_percentages()[is_true][:, is_shown]
    answers = names[is_shown].tolist()
    return Heatmap(
        answers,
        dict(zip(names[:-1][is_true].tolist(), shares.tolist(), strict=True)),
        [f"{code} is {class_name(code)}" for code in answers if code in CLASSES],
    )


def _class_table(evaluation: Evaluation, task: str) -> FigureTable:
    scheme = get_scheme(evaluation.scheme)
    rows = [
        Row(
            class_name(name) if task == "age_gender" else with_years(scheme, name),
            _size(evaluation, each.speakers, each.units),
            [Cell(each.recall), Cell(each.precision)],
        )
        for name, each in evaluation.classes[task].items()
        if each.units
    ]
    return FigureTable("True class", ["Recall", "Precision"], rows)


def _age_table(evaluation: Evaluation) -> FigureTable | None:
    if not (years := evaluation.overall.years):
        return None
    overall = evaluation.intervals["overall"]
    measures = [("years", name) for name, x in overall["years"].items() if x.value is not None]
    rows = [("Age", _count(evaluation, years.n_scored), overall)]
    return _measure_table(evaluation, "", measures, rows)


def _plot_ages(decades: Sequence[Decade]) -> Scatter | None:
    if not decades:
        return None
    oldest = 20 * math.ceil(max(max(each.true_age, each.p90) for each in decades) / 20)
    return Scatter(
        "Estimated against true age",
        "True age in years",
        "Estimated age in years",
        range(0, max(oldest, 40) + 1, 20),
        [Point(each.true_age, Interval(each.median, each.p10, each.p90)) for each in decades],
    )


def _calibration_table(evaluation: Evaluation) -> FigureTable:
    rows = [
        Row(
            words.task_names(evaluation.scheme)[task],
            "",
            [
                Cell(Interval(each.ece), " points", scale=None),
                Cell(each.overconfidence, " points", "+z.1f", None),
                Cell(each.brier, "", ".3f", None),
            ],
        )
        for task, each in evaluation.calibration.items()
        if each
    ]
    return FigureTable("Task", ["ECE", "Overconfidence", "Brier score"], rows)


def _plot_calibration(evaluation: Evaluation) -> list[Scatter]:
    plots = []
    for task, name in words.task_names(evaluation.scheme).items():
        if each := evaluation.calibration[task]:
            total = sum(part.units for part in each.bins)
            points = [Point(x.confidence, x.accuracy, 100 * x.units / total) for x in each.bins]
            plots.append(Scatter(name, "Confidence, %", "Accuracy, %", range(0, 101, 20), points))
    return plots


def _subsystem_tables(evaluation: Evaluation) -> list[FigureTable]:
    rows = [(name, "", intervals) for name, intervals in evaluation.intervals.items()]
    return [
        _measure_table(evaluation, "System", measures, rows)
        for measures in words.subsystem_measures(evaluation)
    ]


def _breakdown_table(evaluation: Evaluation, title: str, breakdown: Breakdown) -> FigureTable:
    scheme, rows = get_scheme(evaluation.scheme), []
    is_by_age = breakdown is evaluation.breakdowns["age_group"]
    for value, name in words.shown_parts(breakdown):
        part = breakdown[value]
        size = _size(evaluation, part.speakers, part.units)
        rows.append((with_years(scheme, name) if is_by_age else name, size, part.intervals))
    table = _measure_table(evaluation, title, words.main_measures(evaluation), rows)
    return table._replace(note=words.breakdown_note(breakdown))


def _measure_table(
    evaluation: Evaluation,
    corner: str,
    measures: Sequence[Measure],
    rows: Sequence[tuple[str, str, Intervals]],
) -> FigureTable:
    """Each row is a name, a detail and scores. Several are drawn against the overall score."""
    overall = evaluation.intervals["overall"] if len(rows) > 1 else {}
    names, columns = words.measure_names(evaluation.scheme), {}
    for measure in measures:
        figures = [pick(intervals, measure) for _, _, intervals in rows]
        if any(each.value is not None for each in figures):
            columns[names[measure]] = _cells(measure, figures, pick(overall, measure).value)
    by_row = zip(rows, zip(*columns.values(), strict=True), strict=False)
    return FigureTable(corner, list(columns), [Row(*row[:2], cells) for row, cells in by_row])


def _cells(
    measure: Measure, figures: Sequence[Interval], reference: float | None = None
) -> list[Cell]:
    """Figures of one measure, on one scale."""
    unit, scale = "%", PERCENT
    if measure in _IN_YEARS:
        unit, scale = " years", Scale.holding([*figures, Interval(reference)])
    return [Cell(each, unit, scale=scale, reference=reference) for each in figures]


def _count(evaluation: Evaluation, n_units: int) -> str:
    return counted(n_units, "clip" if evaluation.unit == "utterance" else "speaker")


def _size(evaluation: Evaluation, n_speakers: int, n_units: int) -> str:
    clips = f", {counted(n_units, 'clip')}" if evaluation.unit == "utterance" else ""
    return counted(n_speakers, "speaker") + clips
