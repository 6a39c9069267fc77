"""Reading a delimited text table as people save it."""

import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path

from voxage.errors import CorpusError

_DELIMITERS = ",\t;|"
_HEADER_SEARCH_CHARACTERS = 20_000

Row = tuple[int, dict[str, str]]  # its number in a spreadsheet, and its cells by column


def read_table(path: Path, key_column: str) -> Iterator[Row]:
    """Yield the rows that are not empty, below the first line that names `key_column`.

    Cells are stripped of spaces.
    """
    text = _read_text(path)
    delimiter, header_row = _find_header(path, text, key_column)
    rows = _split_rows(path, text, delimiter)
    headings = next(cells for number, cells in rows if number == header_row)
    columns = [name_column(heading) for heading in headings]
    if repeated := sorted({name for name in columns if name and columns.count(name) > 1}):
        raise CorpusError(f"{path} has more than one `{repeated[0]}` column. Keep one.")
    for number, cells in rows:
        if any(cells[len(columns) :]):
            raise CorpusError(
                f"{path}, row {number}: it has {len(cells)} cells but the header has "
                f"{len(columns)}. Put quotes around any cell that holds {delimiter!r}."
            )
        if any(cells) and cells != headings:
            cells += [""] * (len(columns) - len(cells))
            yield number, {name: cell for name, cell in zip(columns, cells, strict=False) if name}


def name_column(heading: str) -> str:
    return re.sub(r"[\s-]+", "_", heading.strip().lower())


def _read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise CorpusError(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise CorpusError(
            f'{path} is not UTF-8 text. A manifest is a table saved as "CSV UTF-8".'
        ) from None


def _find_header(path: Path, text: str, key_column: str) -> tuple[str, int]:
    """The delimiter and the row number of the first line that names `key_column`."""
    opening, found = text[:_HEADER_SEARCH_CHARACTERS], []
    for delimiter in _DELIMITERS:
        rows = csv.reader(io.StringIO(opening), delimiter=delimiter, skipinitialspace=True)
        for number, cells in enumerate(rows, 1):
            if key_column in map(name_column, cells):
                found.append((number, delimiter))
                break
    if not found:
        raise CorpusError(
            f"{path} has no `{key_column}` column. A manifest is a UTF-8 CSV or TSV table "
            f"whose header names its columns, such as: path,speaker,age,gender"
        )
    number, delimiter = min(found, key=lambda candidate: candidate[0])
    return delimiter, number


def _split_rows(path: Path, text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    # Strict, because a quote that is never closed would swallow the rows after it.
    rows = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    number = 0
    try:
        for number, cells in enumerate(rows, 1):
            yield number, [cell.strip() for cell in cells]
    except csv.Error as error:
        raise CorpusError(f"{path}, row {number + 1}: its quotes do not pair ({error}).") from None
