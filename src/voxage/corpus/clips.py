"""A corpus, as the rest of voxage sees it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from voxage.audio import ReadOptions
from voxage.corpus.table import name_column
from voxage.errors import UsageError
from voxage.labels import AgeRange


@dataclass(frozen=True, slots=True)
class Clip:
    """One row of a corpus."""

    path: Path
    speaker: str | None = None
    age: AgeRange | None = None
    gender: str | None = None  # child, female or male
    options: ReadOptions = field(default_factory=ReadOptions)  # which part of the file, and how
    row: int = 0  # as a spreadsheet numbers it
    cells: Mapping[str, str] = field(default_factory=dict)  # every column, as it was written


@dataclass(frozen=True)
class Corpus:
    """Clips, and the file that listed them."""

    source: Path
    clips: tuple[Clip, ...]

    def __iter__(self) -> Iterator[Clip]:
        return iter(self.clips)

    def __len__(self) -> int:
        return len(self.clips)

    def where(self, column: str, *values: str) -> "Corpus":
        """The clips whose `column` holds one of `values`."""
        name = name_column(column)
        if not any(name in clip.cells for clip in self):
            raise UsageError(f"{self.source} has no column {column!r}.")
        return Corpus(self.source, tuple(clip for clip in self if clip.cells.get(name) in values))

    def files(self) -> list[Path]:
        """Every file that the corpus is made of."""
        return [self.source, *(clip.path for clip in self)]

    def locate(self, clip: Clip) -> str:
        """Where a clip is listed, for a message."""
        return f"{self.source}, row {clip.row}"
