"""A survey as words and tables."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from voxage.core.errors import counted
from voxage.core.labels import DEFAULT_SCHEME, GENDERS, Scheme, get_scheme
from voxage.corpus.formats import table_format
from voxage.evaluation.breakdowns import EMPTY
from voxage.evaluation.survey import MEASURES, Composition, Survey
from voxage.report.text import Table, interval_rows, printable

MEASURE_TITLES = {"files": "Files", "hours": "Hours of speech", "speakers": "Speakers"}
_REASONS = {
    "mixed": "with mixed voices",
    "no_speech": "with no speech",
    "known": "with only known voices",
    "error": "unreadable",
}


def describe_survey(survey: Survey) -> str:
    tables = [_overall_table(survey), *(_group_table(survey, x) for x in MEASURES if survey.by)]
    return "\n\n".join([*(table.markdown() for table in tables), "\n".join(_notes(survey))])


def _overall_table(survey: Survey) -> Table:
    return _table(survey, "", {MEASURE_TITLES[x]: survey.overall[x] for x in MEASURES})


def _group_table(survey: Survey, measure: str) -> Table:
    compositions = {
        group_name(name): by_measure[measure] for name, by_measure in survey.groups.items()
    }
    return _table(survey, f"{MEASURE_TITLES[measure]} by {survey.by}", compositions)


def name_inputs(inputs: Sequence[str]) -> str:
    """To head a page: a lone folder or table by its last name, as an evaluation's corpus is.

    A recording, an address, or one of many folders could name a speaker, so those are counted.
    """
    path = Path(inputs[0])
    if len(inputs) == 1 and os.path.lexists(path) and (path.is_dir() or table_format(path)):
        return path.absolute().name
    return counted(len(inputs), "input")


def share_names(scheme: Scheme) -> list[str]:
    """The genders and the age groups. A child is both, and is named once."""
    return [*GENDERS[1:], *scheme.groups]


def total_text(composition: Composition) -> str:
    total = composition.total
    if 0 < total < 0.1:  # a few minutes, in hours
        return f"{total:.2g}"
    return f"{total:,.{0 if total >= 100 else 2}f}".removesuffix(".00")


def group_name(name: str) -> str:
    return name or EMPTY


def _notes(survey: Survey) -> list[str]:
    lines = [
        "Shares are in percent of what has an answer. The 95% intervals include model error.",
        "A voice counts as a speaker of its own, unless a corpus names its speaker.",
    ]
    if survey.scheme:
        lines.append(f"Ages: {get_scheme(survey.scheme).describe()}.")
    return lines + exclusions(survey)


def exclusions(survey: Survey) -> list[str]:
    """What the shares leave out."""
    lines = []
    if lost := [f"{n} {why}" for x, why in _REASONS.items() if (n := survey.statuses.get(x))]:
        lines.append(f"Files with no answer: {', '.join(lost)}.")
    if known := [f"{printable(name)} ({x:.2f} h)" for name, x in survey.known_hours.items()]:
        lines.append(f"Known voices are left out: {', '.join(known)}.")
    return lines


def _table(survey: Survey, title: str, compositions: Mapping[str, Composition]) -> Table:
    values = share_names(get_scheme(survey.scheme or DEFAULT_SCHEME))
    header = [title, "Total", "No answer", "Figure", *(value.capitalize() for value in values)]
    rows = []
    for name, composition in compositions.items():
        shares = (composition.gender | composition.age_group).get
        figures = [
            [f"{x:.0f}" for x in (share.percent, share.low, share.high)] if share else ["-"] * 3
            for share in map(shares, values)
        ]
        sizes = total_text(composition), f"{composition.unanswered_percent:.1f}%"
        rows += interval_rows([name, *sizes], figures)
    return Table(header, rows)
