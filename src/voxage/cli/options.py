"""Arguments and options that several commands share."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from voxage.analysis.inputs import MEDIA_SUFFIXES
from voxage.audio import ENCODINGS
from voxage.errors import UsageError
from voxage.files import PathLike, check_output
from voxage.labels import SchemeName

_HEADERLESS = "Sound with no header"

CorpusArgument = Annotated[
    Path,
    Argument(
        metavar="CORPUS", help="A manifest: a CSV or TSV table of path, speaker, age, gender."
    ),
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
