"""Records in files: JSON Lines, CSV and Parquet."""

import codecs
import csv
import json
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, Literal, TextIO, get_args, get_type_hints

import msgspec

from voxage.analysis.records import FIELDS, OCCASIONAL_FIELDS, Record
from voxage.errors import UsageError
from voxage.files import written_whole
from voxage.labels import CLASSES
from voxage.spreadsheets import marked, unmarked

FileFormat = Literal["jsonl", "csv", "parquet"]
FORMAT_OF_SUFFIX: dict[str, FileFormat] = {
    ".csv": "csv",
    ".jsonl": "jsonl",
    ".json": "jsonl",
    ".parquet": "parquet",
}

_PROBABILITIES = {f"p_{label}": label for label in CLASSES}
_PARQUET_ROWS = 4096
_HINTS = get_type_hints(Record)


@dataclass(frozen=True)
class Layout:
    """The columns of a run's table, beyond those that every table has."""

    occasional: frozenset[str] = frozenset()
    kept: Sequence[str] = ()

    @property
    def columns(self) -> list[str]:
        names = [name for name in FIELDS if name not in OCCASIONAL_FIELDS - self.occasional]
        at = names.index("probabilities")
        return [*names[:at], *_PROBABILITIES, *names[at + 1 :], *self.kept]


def open_text(path: Path, mode: Literal["w", "a"]) -> TextIO:
    """Any file name can be written, and CSV's own line ends are left alone."""
    return path.open(mode, encoding="utf-8", errors="backslashreplace", newline="")


def line_writer(
    file: TextIO | codecs.StreamWriter,
    file_format: FileFormat,
    layout: Layout,
    *,
    header: bool = True,
) -> Callable[[Record], object]:
    if file_format != "csv":
        return lambda record: file.write(json.dumps(record.to_dict(), allow_nan=False) + "\n")
    table, columns = csv.writer(file), layout.columns
    if header:
        table.writerow(map(_as_text, columns))
    return lambda record: table.writerow(map(_as_text, map(_flat(record).get, columns)))


def write_parquet(path: Path, records: Iterable[Record], layout: Layout) -> None:
    import pyarrow as pa  # slow to import
    import pyarrow.parquet

    records = iter(records)
    kinds: dict[object, Any] = {float: pa.float64(), int: pa.int64(), bool: pa.bool_()}
    types = {name: kinds.get((*get_args(hint), None)[0]) for name, hint in _HINTS.items()}
    types |= dict.fromkeys(_PROBABILITIES, pa.float64())
    schema = pa.schema([(name, types.get(name) or pa.string()) for name in layout.columns])
    with written_whole(path) as file, pyarrow.parquet.ParquetWriter(file, schema) as table:
        while group := [_flat(record) for record in islice(records, _PARQUET_ROWS)]:
            rows = [
                {k: as_saved(v) if isinstance(v, str) else v for k, v in r.items()} for r in group
            ]
            table.write_table(pa.Table.from_pylist(rows, schema))


def holds_records(name: str) -> bool:
    """Whether a file is voxage's own output, by its name and its columns."""
    path = Path(name)
    if path.suffix.lower() not in FORMAT_OF_SUFFIX or not path.is_file():
        return False
    try:
        return {"source", "status", "speech_s"} <= set(_column_names(path))
    except (OSError, ValueError, csv.Error):
        return False


def read_records(
    path: Path, file_format: FileFormat | None = None, *, cut: bool = False
) -> Iterator[Record]:
    """If it may be `cut`, a last line that was never finished is left out."""
    number = 0
    try:
        for row in _rows(path, file_format, cut):
            yield _record(row)
            number += 1
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}.") from None
    except (ValueError, csv.Error) as error:
        raise UsageError(
            f"{path}, record {number + 1}, is cut short or is not one of voxage's: {error}"
        ) from None


def as_saved(text: str) -> str:
    """A name as it comes back from a file, where bytes that are not UTF-8 are spelled out."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def _flat(record: Record) -> dict[str, Any]:
    cells = record.to_dict()
    return cells | {f"p_{label}": p for label, p in (cells.pop("probabilities") or {}).items()}


def _as_text(value: object) -> object:
    return marked(value) if isinstance(value, str) else value


def _column_names(path: Path) -> Iterable[str]:
    if path.suffix.lower() != ".parquet":
        return next(_rows(path, None), {})
    import pyarrow.parquet

    return list(pyarrow.parquet.read_schema(path).names)  # its rows may hold gigabytes of audio


def _rows(
    path: Path, file_format: FileFormat | None, cut: bool = False
) -> Iterator[dict[str, Any]]:
    file_format = file_format or FORMAT_OF_SUFFIX.get(path.suffix.lower(), "jsonl")
    if file_format == "parquet":
        import pyarrow.parquet

        with pyarrow.parquet.ParquetFile(path) as table:
            for batch in table.iter_batches(_PARQUET_ROWS):
                yield from batch.to_pylist()
        return
    line_end = "\n" if cut else ""  # or a carriage return in a cell would pass for a cut
    with path.open(encoding="utf-8-sig", errors="backslashreplace", newline=line_end) as file:
        lines = (line for line in file if not cut or line.endswith("\n"))
        if file_format == "csv":
            yield from _csv_rows(lines, cut)
        else:
            yield from (_json_row(line) for line in lines if line.strip())


def _json_row(line: str) -> dict[str, Any]:
    if not isinstance(row := json.loads(line), dict):
        raise ValueError("it is not a JSON object")
    return row


def _csv_rows(lines: Iterator[str], cut: bool) -> Iterator[dict[str, Any]]:
    header = next(lines, "")
    delimiter = max(",;\t", key=header.count)  # a spreadsheet may have saved it again
    columns = [unmarked(name) for name in next(csv.reader([header], delimiter=delimiter), [])]
    try:
        for cells in filter(any, csv.reader(lines, delimiter=delimiter, strict=True)):
            if len(cells) != len(columns):
                raise ValueError(f"it has {len(cells)} cells, and the header {len(columns)}")
            yield {name: unmarked(cell) or None for name, cell in zip(columns, cells, strict=True)}
    except csv.Error:
        if not cut or next(lines, None) is not None:
            raise


_NUMBERS = {name for name, hint in _HINTS.items() if float in get_args(hint)}
_TEXTS = {name for name, hint in _HINTS.items() if str in get_args(hint)}


def _record(row: dict[str, Any]) -> Record:
    fields = {name: row.pop(name) for name in FIELDS if name in row}
    probabilities = {label: row.pop(name, None) for name, label in _PROBABILITIES.items()}
    if isinstance(nested := fields.get("probabilities"), dict):
        probabilities = nested
    if any(p is not None for p in probabilities.values()):
        fields["probabilities"] = {label: _number(p) for label, p in probabilities.items()}
    fields |= {name: _number(fields[name]) for name in _NUMBERS & fields.keys()}
    # Ids that look like numbers come back from pandas as numbers.
    fields |= {x: str(fields[x]) for x in _TEXTS if isinstance(fields.get(x), int | float)}
    fields["source"] = fields.get("source") or ""
    fields["columns"] = {name: "" if x is None else str(x) for name, x in row.items()} or None
    try:
        return msgspec.convert(fields, Record, strict=False)
    except msgspec.ValidationError as error:
        raise ValueError(error) from None


def _number(cell: Any) -> Any:
    number = float(cell.replace(",", ".")) if isinstance(cell, str) else cell
    if isinstance(number, int | float) and not 0 <= number < math.inf:
        raise ValueError(f"it has {cell} where a number from 0 up belongs")
    return number
