"""`voxage reproduce`."""

from pathlib import Path
from typing import Annotated

from msgspec.structs import replace
from typer import Argument, Option

from voxage.analysis.experiments import EXPERIMENTS, Paper, Study
from voxage.audio import ReadOptions
from voxage.cache import Cache
from voxage.cli.console import progress_bars, reporting
from voxage.cli.options import (
    ChannelsOption,
    CorpusArgument,
    DevOption,
    EncodingOption,
    SampleRateOption,
    SchemeOption,
)
from voxage.corpus import read_corpus
from voxage.labels import SCHEMES
from voxage.model.recipe import read_recipe
from voxage.report.experiments import describe_table


def reproduce(
    paper: Annotated[Paper, Argument(metavar="PAPER", help="li2013 or bocklet2008.")],
    corpus: CorpusArgument,
    dev: DevOption = None,
    test: Annotated[
        Path | None, Option(metavar="CORPUS", help="Unseen speakers, for the final tables.")
    ] = None,
    scheme: SchemeOption = None,
    components: Annotated[
        int, Option(min=16, max=4096, metavar="N", help="Gaussians in the largest UBM.")
    ] = 512,
    encoding: EncodingOption = None,
    sample_rate: SampleRateOption = None,
    channels: ChannelsOption = None,
) -> None:
    """Run a paper's experiments on a corpus, and print its tables in Markdown."""
    with reporting():
        recipe, options = read_recipe(paper), ReadOptions(sample_rate, encoding, channels)
        ubm = replace(recipe.ubm, components=components)
        recipe = replace(recipe, ubm=ubm, scheme=scheme or recipe.scheme)
        tuning, unseen = (
            None if each is None else read_corpus(each, options) for each in (dev, test)
        )
        with progress_bars():
            study = Study(
                recipe, read_corpus(corpus, options), tuning, unseen, Cache.from_environment()
            )
            tables = list(EXPERIMENTS[paper](study))
        print(
            f"Percentages on this corpus, with the paper's own in brackets. The corpora differ, so "
            f"compare\npatterns and not levels. Scheme {recipe.scheme}: "
            f"{SCHEMES[recipe.scheme].describe()}.\n"
        )
        print("\n".join(map(describe_table, tables)), end="")
