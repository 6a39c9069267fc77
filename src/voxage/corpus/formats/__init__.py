"""Reading tables: delimited text, workbooks, Parquet, JSON Lines and data frames.

`table` and `typed` import PyArrow, which is slow, so they are imported where they are used.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeGuard

if TYPE_CHECKING:
    from voxage.corpus.formats.table import TextTable

TableFormat = Literal["delimited", "workbook", "parquet", "jsonl"]

_FORMAT_OF_SUFFIX: dict[str, TableFormat] = {
    **dict.fromkeys([".csv", ".tsv"], "delimited"),
    **dict.fromkeys([".xlsx", ".xlsm", ".xls", ".ods"], "workbook"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "jsonl"),
}


class DataFrame(Protocol):
    """A table of pandas, Polars or PyArrow, or a Hugging Face `Dataset` or `DatasetDict`."""

    @property
    def shape(self) -> Any: ...


def is_frame(given: object) -> TypeGuard[DataFrame]:
    is_table = hasattr(given, "__arrow_c_stream__") or hasattr(given, "iloc")
    return (is_table and hasattr(type(given), "columns")) or is_data_set(given)


def is_data_set(given: object) -> bool:
    """Whether it is a Hugging Face `Dataset` or `DatasetDict`."""
    return hasattr(type(given), "with_format") and hasattr(type(given), "num_rows")


def table_format(path: Path) -> TableFormat | None:
    """What a file's extension says that it is."""
    if not is_gzipped(path):
        return _FORMAT_OF_SUFFIX.get(path.suffix.lower())
    inner = _FORMAT_OF_SUFFIX.get(Path(path.stem).suffix.lower())
    return inner if inner in ("delimited", "jsonl") else None


def is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def read_table(source: Path | DataFrame) -> "TextTable":
    """A manifest's columns. A file with an unknown extension is read as delimited text."""
    from voxage.corpus.formats.table import TextTable

    if isinstance(source, Path) and table_format(source) not in ("parquet", "jsonl"):
        return TextTable.of_sheet(source)
    from voxage.corpus.formats import typed

    if not isinstance(source, Path):
        return typed.read_frame(source)
    read = typed.read_parquet if table_format(source) == "parquet" else typed.read_json_lines
    return read(source)
