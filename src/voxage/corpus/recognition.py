"""Telling from its path what kind of corpus something is, at the cost of a few `stat` calls."""

import os
from pathlib import Path
from typing import Any, Literal, Protocol, TypeGuard

Kind = Literal["delimited", "workbook", "parquet", "json_lines", "agender", "common_voice", "kaldi"]

AGENDER_LISTS = {"train": "trainSampleList_train.txt", "devel": "trainSampleList_devel.txt"}
COMMON_VOICE_LIST = "validated.tsv"
KALDI_RECORDINGS = "wav.scp"

_BY_SUFFIX: dict[str, Kind] = {
    **dict.fromkeys([".csv", ".tsv"], "delimited"),
    **dict.fromkeys([".xlsx", ".xlsm", ".xls", ".ods"], "workbook"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "json_lines"),
}
_BY_NAME: dict[str, Kind] = {
    **dict.fromkeys(AGENDER_LISTS.values(), "agender"),
    KALDI_RECORDINGS: "kaldi",
}


class DataFrame(Protocol):
    """A table of pandas, Polars or PyArrow."""

    @property
    def columns(self) -> Any: ...


def is_frame(given: object) -> TypeGuard[DataFrame]:
    is_table = hasattr(given, "__arrow_c_stream__") or hasattr(given, "iloc")
    return is_table and hasattr(type(given), "columns")


def kind_of(path: Path) -> Kind | None:
    """None for a recording, and for a folder that holds no list of its files."""
    # Unlike Path's methods, os.path's never raise.
    if not os.path.isdir(path):  # noqa: PTH112
        return _BY_NAME.get(path.name) or _BY_SUFFIX.get(path.suffix.lower())
    if all(os.path.lexists(path / name) for name in (COMMON_VOICE_LIST, "clips")):
        return "common_voice"
    return next((kind for name, kind in _BY_NAME.items() if os.path.lexists(path / name)), None)
