"""Tables of text parted by commas, tabs, semicolons or bars.

Arrow's own reader is not used: a quote that is never closed makes it swallow the rest of the
file without a word, and it refuses rows that stop before their last, empty cells.
"""

import csv
import io
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from voxage.corpus.formats.cells import HEADER_SEARCH_ROWS, Table, find_header, no_path_column
from voxage.corpus.formats.text import open_text
from voxage.errors import CorpusError

_DELIMITERS = ",\t;|"
_HEADER_SEARCH_CHARACTERS = 20_000


def read_delimited(path: Path) -> Table:
    text = open_text(path)
    opening = text.read(_HEADER_SEARCH_CHARACTERS)
    text.seek(0)
    delimiter, header = _find_delimiter(path, opening)
    # Common Voice quotes nothing, and its sentences hold quotation marks that need not pair.
    is_literal = delimiter == "\t" and "client_id" in header and '"client_id"' not in opening
    rows = csv.reader(
        text,
        delimiter=delimiter,
        quoting=csv.QUOTE_NONE if is_literal else csv.QUOTE_MINIMAL,
        skipinitialspace=True,
        strict=True,
    )
    checked = _checked(path, rows)
    return Table.of_rows(path, _unbroken(path, checked, len(header)) if is_literal else checked)


def _find_delimiter(path: Path, opening: str) -> tuple[str, list[str]]:
    """The delimiter under which a header appears first, and that header."""
    found = []
    for delimiter in _DELIMITERS:
        reader = csv.reader(io.StringIO(opening), delimiter=delimiter, skipinitialspace=True)
        rows = list(islice(reader, HEADER_SEARCH_ROWS))
        if place := find_header(rows):
            found.append((place, delimiter, rows[place[1]]))
    if not found:
        raise no_path_column(path)
    return min(found, key=lambda candidate: candidate[0])[1:]


def _checked(path: Path, rows: Iterator[list[str]]) -> Iterator[list[str]]:
    number = 1
    try:
        for cells in rows:
            yield cells
            number += 1
    except csv.Error as error:
        raise CorpusError(f"{path}, row {number}: its quotes do not pair ({error}).") from None


def _unbroken(path: Path, rows: Iterator[list[str]], width: int) -> Iterator[list[str]]:
    """With no quotes, a line break in a cell shows as two short rows that make a whole one."""
    n_before = 0
    for number, cells in enumerate(rows, 1):
        if 1 < n_before < width and n_before + len(cells) == width + 1:
            raise CorpusError(f"{path}, row {number - 1}: a cell holds a line break. Remove it.")
        n_before = len(cells)
        yield cells
