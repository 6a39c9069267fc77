"""The part of its file that each row selects: `start`, `end` and `channel`."""

import math
import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from voxage.arrays import Bools, Floats
from voxage.audio import ReadOptions
from voxage.corpus.formats.cells import Table, distinct, matches
from voxage.labels import UNKNOWN_WORDS, is_unknown

_SECONDS = r"(?i)^(?:(?:\d+:)?\d+:)?(?:\d+[.,]?\d*(?:e[-+]?\d+)?|[.,]\d+)$"
# A space, or the mark that is not the decimal one, can only be parting thousands.
_GROUPED = r"^(\d{1,3})(?:,(\d{3}\.\d+)|\.(\d{3},\d+)|\pZ(\d{3}(?:[.,]\d+)?))$"


def read_parts(table: Table, options: ReadOptions) -> Floats:
    """Each row's start and end in seconds and its channel, of shape (n_rows, 3). NaN is unset."""
    starts, ends = (_read_seconds(table, name) for name in ("start", "end"))
    parts = np.column_stack([starts, ends, _read_channels(table, options)])
    starts = np.where(np.isnan(starts), options.start_s or 0, starts)
    ends = np.where(np.isnan(ends), options.end_s or np.nan, ends)
    for index in np.flatnonzero((ends <= starts) | np.isinf(starts) | np.isinf(ends)):
        try:
            with_part(options, *parts[index].tolist())
        except ValueError as error:
            raise table.fault(index, error) from None
    return parts


def with_part(options: ReadOptions, start_s: float, end_s: float, channel: float) -> ReadOptions:
    """The options for one row, whose own values come first."""
    if not math.isnan(channel):
        options = replace(options, channel=int(channel))
    if math.isnan(start_s) and math.isnan(end_s):
        return options
    return replace(
        options,
        start_s=options.start_s if math.isnan(start_s) else start_s,
        end_s=options.end_s if math.isnan(end_s) else end_s,
    )


def _read_seconds(table: Table, name: str) -> Floats:
    seconds = np.full(len(table), np.nan)
    if name not in table:
        return seconds
    column = pc.replace_substring_regex(table[name], _GROUPED, r"\1\2\3\4")
    is_set = ~np.asarray(pc.is_in(pc.utf8_lower(column), pa.array(UNKNOWN_WORDS)), bool)
    faults = {
        "is not a time in seconds (12.5) or h:mm:ss (0:01:30).": ~matches(column, _SECONDS),
        "could be thousands or decimals. Write it as 1200 or 1.2.": _is_ambiguous(column),
    }
    for cause, is_wrong in faults.items():
        for index in np.flatnonzero(is_set & is_wrong):
            raise table.fault(index, f"{name} {column[index].as_py()!r} {cause}")
    fields = pc.split_pattern(pc.replace_substring(column.filter(is_set), ",", "."), ":")
    n_fields = np.asarray(pc.list_value_length(fields), np.intp)
    rows = np.arange(len(n_fields)).repeat(n_fields)
    n_after = n_fields.cumsum()[rows] - 1 - np.arange(len(rows))
    values = np.asarray(pc.list_flatten(fields).cast(pa.float64())) * 60.0**n_after
    seconds[is_set] = np.bincount(rows, values, len(n_fields))
    return seconds


def _is_ambiguous(column: pa.ChunkedArray) -> Bools:
    """`1,200` is a decimal only beside other decimal commas, and `1.200` only away from them."""
    with_comma, with_point = (matches(column, rf"^[1-9]\d{{0,2}}[{mark}]\d{{3}}$") for mark in ",.")
    has_decimal_commas = (matches(column, ",") & ~with_comma).any()
    return with_point if has_decimal_commas else with_comma


def _read_channels(table: Table, options: ReadOptions) -> Floats:
    texts, codes = distinct(table["channel"])
    channels = np.full(len(texts), np.nan)
    for code, text in enumerate(texts):
        try:
            if not is_unknown(text):
                channels[code] = replace(options, channel=_parse_channel(text)).channel
        except ValueError as error:
            raise table.fault((codes == code).argmax(), error) from None
    return channels[codes]


def _parse_channel(text: str) -> int:
    if not (match := re.fullmatch(r"(\d+)(?:[.,]0*)?", text)):
        raise ValueError(f"channel {text!r} is not a whole number. The first channel is 0.")
    return int(match[1])
