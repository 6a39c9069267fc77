"""`voxage predict`."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from voxage import api
from voxage.analysis.inputs import Item, list_items
from voxage.analysis.prediction import Predictor
from voxage.audio import ReadOptions
from voxage.cli.console import log, progress_bars, reporting
from voxage.cli.options import (
    ChannelsOption,
    EncodingOption,
    ModelOption,
    SampleRateOption,
    SchemeOption,
    guard_output,
)
from voxage.errors import UsageError
from voxage.files import PathLike
from voxage.model.storage import model_path
from voxage.progress import track
from voxage.report.records import RecordFormat, open_writer

_PART = "Part of each input"
_FORMAT_OF_SUFFIX: dict[str, RecordFormat] = {".csv": "csv", ".jsonl": "jsonl", ".json": "jsonl"}


def predict(
    inputs: Annotated[
        list[str] | None,
        Argument(
            metavar="INPUT",
            help="Audio or video files, folders, manifests, or - for standard input.",
        ),
    ] = None,
    example: Annotated[
        bool, Option("--example", help="Use the bundled example, a synthetic man's voice.")
    ] = False,
    model: ModelOption = None,
    prior: Annotated[
        str,
        Option(
            metavar="NAME|SHARES",
            help="population expects mostly adults; balanced weighs the classes equally. Or your "
            "own shares, by class or age group: child=0,youth=10,adult=70,senior=20.",
        ),
    ] = "population",
    scheme: SchemeOption = None,
    record_format: Annotated[
        RecordFormat | None,
        Option("--format", help="Without it, a table, or what the output's extension says."),
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Write the records here.")
    ] = None,
    channel: Annotated[
        int | None, Option(metavar="N", help="This channel, from 0.", rich_help_panel=_PART)
    ] = None,
    start: Annotated[
        float | None, Option(metavar="SECONDS", help="From this time.", rich_help_panel=_PART)
    ] = None,
    end: Annotated[
        float | None, Option(metavar="SECONDS", help="Up to this time.", rich_help_panel=_PART)
    ] = None,
    encoding: EncodingOption = None,
    sample_rate: SampleRateOption = None,
    channels: ChannelsOption = None,
) -> None:
    """Tell the age and gender of each voice: one record a file, or a channel with its own voice."""
    with reporting():
        options = ReadOptions(sample_rate, encoding, channels, channel, start, end)
        predictor = Predictor(api.load(model).classifier, prior, scheme)
        items = _list_inputs(inputs or [], example, options)
        if output:
            guard_output(output, [model_path(model), *(inputs or []), *_files_of(items)])
            record_format = record_format or _FORMAT_OF_SUFFIX.get(output.suffix.lower())
        # Rows that appear on the terminal are their own progress, and a bar would garble them.
        with (
            output.open("w", encoding="utf-8", errors="backslashreplace", newline="")
            if output
            else nullcontext(sys.stdout) as file,
            progress_bars(wanted=not file.isatty()),
        ):
            write = open_writer(file, record_format or "table", items)
            for records in track(predictor(items), "Predicting", len(items)):
                for record in records:
                    write(record)
                file.flush()
                if records[0].error:
                    log.error("%s", records[0].error)
                if records[0].warning:
                    log.warning("%s", records[0].warning)


def _list_inputs(inputs: Sequence[str], example: bool, options: ReadOptions) -> list[Item]:
    if not inputs and not example:
        raise UsageError("name a file, a folder or a manifest, or try `voxage predict --example`.")
    if inputs.count("-") > 1:
        raise UsageError("standard input (-) can be read only once.")
    if "-" in inputs and sys.stdin is None:
        raise UsageError("standard input is closed.")
    items = [Item(api.EXAMPLE.name, api.EXAMPLE, options)] if example else []
    for name in inputs:
        items += (
            [Item(name, sys.stdin.buffer, options)] if name == "-" else list_items(name, options)
        )
    return items


def _files_of(items: Sequence[Item]) -> Iterator[PathLike | int]:
    for item in items:
        yield item.source if isinstance(item.source, str | os.PathLike) else sys.stdin.fileno()
