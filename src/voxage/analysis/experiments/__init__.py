"""The two papers' experiments, on any corpus."""

from collections.abc import Callable, Iterator
from typing import Literal

from voxage.analysis.experiments import bocklet, li
from voxage.analysis.experiments.study import Figure, Study, Table

Paper = Literal["li2013", "bocklet2008"]

EXPERIMENTS: dict[Paper, Callable[[Study], Iterator[Table]]] = {
    "li2013": li.tables,
    "bocklet2008": bocklet.tables,
}

__all__ = ["EXPERIMENTS", "Figure", "Paper", "Study", "Table"]
