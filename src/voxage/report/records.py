"""Records as a table, JSON Lines or CSV. Each is written as soon as it is ready."""

import csv
import json
from collections.abc import Callable, Sequence
from dataclasses import fields
from typing import Literal, TextIO

from rich.cells import cell_len

from voxage.analysis.inputs import Item
from voxage.analysis.records import CORPUS_FIELDS, Record
from voxage.labels import CLASSES
from voxage.report.text import number, pad_row, printable

RecordFormat = Literal["table", "jsonl", "csv"]
Writer = Callable[[Record], object]

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_WIDEST_SOURCE = 80  # a longer name pushes only its own row out of line


def open_writer(file: TextIO, record_format: RecordFormat, items: Sequence[Item]) -> Writer:
    """Write the header that these items need, and return what writes a record."""
    if record_format == "jsonl":
        return lambda record: file.write(json.dumps(record.to_dict(), allow_nan=False) + "\n")
    return _csv_writer(file, items) if record_format == "csv" else _table_writer(file, items)


def _csv_writer(file: TextIO, items: Sequence[Item]) -> Writer:
    left_out = () if any(item.row_fields for item in items) else CORPUS_FIELDS
    columns = [field.name for field in fields(Record) if field.name not in left_out]
    at = columns.index("probabilities")
    columns[at : at + 1] = [f"p_{label}" for label in CLASSES]
    table = csv.DictWriter(file, columns, extrasaction="ignore")
    table.writeheader()

    def write(record: Record) -> None:
        cells = {name: _as_text(value) for name, value in record.to_dict().items()}
        table.writerow(cells | {f"p_{k}": p for k, p in (record.probabilities or {}).items()})

    return write


def _as_text(value: object) -> object:
    """Mark with an apostrophe what a spreadsheet would run as a formula."""
    is_formula = isinstance(value, str) and value != "-" and value.startswith(_FORMULA_STARTS)
    return f"'{value}" if is_formula else value


def _table_writer(file: TextIO, items: Sequence[Item]) -> Writer:
    header = [
        "source",
        "channel",
        "status",
        "speech_s",
        "gender",
        "age_group",
        "age",
        "probability",
    ]
    widest = max((cell_len(printable(item.name)) for item in items), default=0)
    widths = [min(max(widest, 6), _WIDEST_SOURCE), 7, 9, 8, 6, 9, 10, 0]

    def write_row(cells: Sequence[str]) -> None:
        file.write("  ".join(pad_row(cells, widths)) + "\n")

    write_row(header)
    return lambda record: write_row(_table_cells(record))


def _table_cells(record: Record) -> list[str]:
    probability = (record.probabilities or {}).get(record.label or "")
    return [
        printable(record.source),
        "-" if record.channel is None else str(record.channel),
        record.status,
        number(record.speech_s),
        record.gender or "-",
        record.age_group or "-",
        "-"
        if record.age is None
        else f"{record.age:.0f} ({record.age_low:.0f}-{record.age_high:.0f})",
        "-" if probability is None else f"{probability:.2f}",
    ]
