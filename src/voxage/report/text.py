"""Plain tables, and users' text made safe to show."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from rich.cells import cell_len

from voxage.core.labels import AGE_GROUP_OF, GENDER_OF, OLDEST_AGE, Scheme, get_scheme

LONGEST_NAME = 32  # of a user's value, in a table


class Table(NamedTuple):
    """A table for the terminal, with any note under it."""

    header: list[str]
    rows: list[list[str]]
    note: str = ""

    def markdown(self) -> str:
        return f"{markdown_table(self.header, self.rows)}\n\n{self.note}".rstrip()


def printable(text: str) -> str:
    """Text with its control characters spelled out, so that a file name cannot drive a terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def pad_row(values: Sequence[str], widths: Sequence[int]) -> list[str]:
    return [
        value + " " * (width - cell_len(value)) for value, width in zip(values, widths, strict=True)
    ]


def markdown_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """A table that reads well in a terminal and can be pasted into a document."""
    values = [[printable(value).replace("|", "\\|") for value in row] for row in (header, *rows)]
    widths = [max(3, *map(cell_len, column)) for column in zip(*values, strict=True)]
    values.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(pad_row(row, widths))} |" for row in values)


def as_json(value: object) -> str:
    return json.dumps(value, indent=2)


def number(value: float | None) -> str:
    return "-" if value is None else f"{value:.1f}"


def interval_rows(before: Sequence[str], intervals: Sequence[Sequence[str]]) -> list[list[str]]:
    """A row of estimates, then rows of their lows and highs, for tables too wide for columns.

    `before` is the start of the first row. Each interval is an estimate, a low and a high.
    """
    estimates, lows, highs = ([each[i] for each in intervals] for i in range(3))
    rows, blanks = [[*before, "estimate", *estimates]], [""] * len(before)
    if set(lows) - {"-"}:
        rows += [[*blanks, "95% low", *lows], [*blanks, "95% high", *highs]]
    return rows


def describe_scheme(name: str) -> str:
    return f"Scheme {name}: {get_scheme(name).describe()}."


def with_years(scheme: Scheme, name: str) -> str:
    """Such as `adult, 20 to 54 years`. A name that is no age group stays as it is."""
    if name not in scheme.groups:
        return name
    ages = scheme.ages_of(name)
    years = f"{ages.low or 'up'} to {ages.high} years"
    if ages.high == OLDEST_AGE:
        years = f"{ages.low} years and over"
    return years if any(map(str.isdigit, name)) else f"{name}, {years}"  # as in `18to24`


def class_name(label: str) -> str:
    return "child" if label == "C" else f"{AGE_GROUP_OF[label]} {GENDER_OF[label]}"


def name_place(track: int | None, channel: int | None) -> str:
    """Such as `track 1 channel 0`. It is empty for a recording's only voice."""
    numbers = {"track": track, "channel": channel}
    return " ".join(f"{name} {n}" for name, n in numbers.items() if n is not None)
