"""Arguments and options that several commands share."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from voxage.audio import ENCODINGS, MEDIA_SUFFIXES
from voxage.errors import UsageError
from voxage.files import PathLike, check_output
from voxage.labels import SchemeName

_HEADERLESS, _PART, _BATCHES = "Sound with no header", "Part of each input", "Large batches"

CorpusArgument = Annotated[
    Path,
    Argument(
        metavar="CORPUS",
        help="A table of path, speaker, age, gender; or an aGender, Common Voice, Kaldi or "
        "class-named folder.",
    ),
]
InputsArgument = Annotated[
    list[str] | None,
    Argument(
        metavar="INPUT",
        help="Audio or video files, folders, patterns, corpora, shards, or - for standard input.",
    ),
]
PriorOption = Annotated[
    str,
    Option(
        metavar="NAME|SHARES",
        help="population expects mostly adults; balanced weighs the classes equally. Or your "
        "own shares, by class or age group: child=0,youth=10,adult=70,senior=20.",
    ),
]
FORMAT = Option("--format", help="Without it, a table, or what the output's extension says.")
FormatOption = Annotated[
    Literal["table", "json"], Option("--format", help="For people, or for programs.")
]
RecordsOutput = Annotated[
    Path | None, Option("--output", "-o", metavar="FILE", help="Write the records here.")
]
KeepOption = Annotated[
    list[str] | None,
    Option(metavar="COLUMN", help="Copy this column of a corpus into its records. Repeatable."),
]
ResumeOption = Annotated[
    bool,
    Option("--resume", help="Go on with the output of a stopped run.", rich_help_panel=_BATCHES),
]
TimeoutOption = Annotated[
    float,
    Option(
        metavar="SECONDS",
        help="Give up on a file that gives no sound for this long.",
        rich_help_panel=_BATCHES,
    ),
]
RayOption = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="Work on this Ray cluster.", rich_help_panel=_BATCHES),
]
ChannelOption = Annotated[
    int | None, Option(metavar="N", help="This channel, from 0.", rich_help_panel=_PART)
]
StartOption = Annotated[
    float | None, Option(metavar="SECONDS", help="From this time.", rich_help_panel=_PART)
]
EndOption = Annotated[
    float | None, Option(metavar="SECONDS", help="Up to this time.", rich_help_panel=_PART)
]
ModelOption = Annotated[
    str | None,
    Option(
        "--model", metavar="MODEL", help="A model file, or large. Without it, the embedded one."
    ),
]
ModelOutput = Annotated[
    Path, Option("--output", "-o", metavar="MODEL", help="The model file to write.")
]
DevOption = Annotated[
    Path | None,
    Option(
        metavar="CORPUS",
        help="Other speakers, to tune calibration and fusion on. Without it, some are held out.",
    ),
]
SchemeOption = Annotated[
    SchemeName | None,
    Option(help="Where the age groups part. Without it, as the model or recipe says."),
]
EncodingOption = Annotated[
    str | None,
    Option(metavar="NAME", help=f"One of {', '.join(ENCODINGS)}.", rich_help_panel=_HEADERLESS),
]
SampleRateOption = Annotated[
    int | None, Option(metavar="HZ", help="Samples a second.", rich_help_panel=_HEADERLESS)
]
ChannelsOption = Annotated[
    int | None,
    Option(metavar="N", help="Interleaved channels; 1 if not given.", rich_help_panel=_HEADERLESS),
]


def guard_page(page: Path, inputs: Iterable[PathLike | int]) -> None:
    guard_output(page, inputs)
    if page.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"{page} is not named as a page. End it with .html.")


def guard_plot(plot: Path, inputs: Iterable[PathLike | int]) -> None:
    guard_output(plot, inputs)
    if plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise UsageError(f"{plot} is not named as a picture. End it with .png, .svg or .pdf.")


def guard_output(output: Path, inputs: Iterable[PathLike | int]) -> None:
    """Refuse an output that cannot be written, is an input, or could be a recording."""
    check_output(output, inputs)
    # `voxage predict -o *.wav` would take a recording for the output.
    if output.suffix.lower() in MEDIA_SUFFIXES:
        raise UsageError(f"{output} is named like a recording. Name another output.")
