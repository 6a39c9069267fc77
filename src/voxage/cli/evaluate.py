"""`voxage evaluate` and `info`: looking at models."""

import json
from typing import Annotated, Literal

from typer import Option

from voxage import api
from voxage.audio import ReadOptions
from voxage.cli.console import progress_bars, reporting
from voxage.cli.options import (
    ChannelsOption,
    CorpusArgument,
    EncodingOption,
    ModelOption,
    SampleRateOption,
    SchemeOption,
)
from voxage.corpus import read_corpus
from voxage.errors import UsageError
from voxage.report.scores import describe_evaluation, describe_model

FormatOption = Annotated[
    Literal["table", "json"], Option("--format", help="For people, or for programs.")
]


def evaluate(
    corpus: CorpusArgument,
    model: ModelOption = None,
    output_format: FormatOption = "table",
    where: Annotated[
        str | None, Option(metavar="COLUMN=VALUE", help="Score only the rows with this value.")
    ] = None,
    scheme: SchemeOption = None,
    telephone: Annotated[
        bool, Option("--telephone", help="Hear every clip through 300-3400 Hz and G.711.")
    ] = False,
    encoding: EncodingOption = None,
    sample_rate: SampleRateOption = None,
    channels: ChannelsOption = None,
) -> None:
    """Score a model, and each of its subsystems, on a labelled corpus."""
    with reporting():
        loaded = api.load(model)
        clips = read_corpus(corpus, ReadOptions(sample_rate, encoding, channels))
        if where is not None:
            column, equals, value = where.partition("=")
            if not equals:
                raise UsageError(f"--where takes COLUMN=VALUE, not {where!r}.")
            if not (clips := clips.where(column, value)):
                raise UsageError(f"{corpus} has no row whose `{column}` is {value!r}.")
        with progress_bars():
            result = api.evaluate(loaded, clips, scheme=scheme, telephone=telephone)
        is_json = output_format == "json"
        print(json.dumps(result.to_dict(), indent=2) if is_json else describe_evaluation(result))


def info(model: ModelOption = None, output_format: FormatOption = "table") -> None:
    """Describe a model: its classes, its subsystems, and what it was trained on."""
    with reporting():
        facts = api.load(model).info()
        print(json.dumps(facts, indent=2) if output_format == "json" else describe_model(facts))
