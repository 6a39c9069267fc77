"""A clip is one recording to process, and a corpus is a list of labelled clips."""

import logging
import os
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, Self, TypeVar, overload

import numpy as np

from voxage.audio import ReadOptions, Recording, Source
from voxage.core.arrays import Bools, Ints
from voxage.core.errors import AudioError, UsageError
from voxage.core.labels import AgeRange
from voxage.core.parallel import track
from voxage.core.records import Turn
from voxage.core.watchdog import map_guarded
from voxage.corpus.columns import name_column, standard_value
from voxage.corpus.locations import open_location

Result = TypeVar("Result")

_BATCH_CLIPS = 2048

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Clip:
    """One recording to process: a file, a row of a corpus, a member of a shard, or an upload."""

    source: Source
    speaker: str | None = None
    age: AgeRange | None = None
    gender: str | None = None  # child, female or male
    options: ReadOptions = field(default_factory=ReadOptions)  # which part of the file, and how

    # From a corpus.
    row: int = 0  # as a spreadsheet numbers it
    columns: Mapping[str, str] = field(default_factory=dict)  # every column, as it was written
    place: str | None = None  # where it is listed, if that is not a row of the corpus's source

    # For a batch.
    name: str = ""  # the `source` of its records; a shard's clip has it in a corpus too
    row_fields: Mapping[str, Any] = field(default_factory=dict)  # more fields of its records
    error: str | None = None  # why it cannot be read, if listing it has shown that already
    is_remote: bool = False  # the source is an fsspec location that the user named
    turns: tuple[Turn, ...] = ()  # a diariser's

    @property
    def path(self) -> Path:
        """Its file. Every clip of a corpus has one."""
        if not isinstance(self.source, str | os.PathLike):
            raise TypeError(f"{self.name} is not a file.")
        return self.source if isinstance(self.source, Path) else Path(self.source)

    @property
    def shown_path(self) -> str:
        """What a user knows it by. A shard's clip is named, because its file is temporary."""
        return self.name or str(self.path)


class LazyClips(Sequence[Clip]):
    """Clips that are made when they are asked for, so that a million take little memory."""

    @abstractmethod
    def take(self, indices: Ints) -> Self:
        """Some of the clips, still unmade."""

    @abstractmethod
    def column(self, name: str) -> list[str | None]:
        """Each clip's value, or None if there is no such column."""

    @abstractmethod
    def _make(self, start: int, stop: int) -> Iterator[Clip]: ...

    def __iter__(self) -> Iterator[Clip]:
        for start in range(0, len(self), _BATCH_CLIPS):
            yield from self._make(start, start + _BATCH_CLIPS)

    @overload
    def __getitem__(self, index: int) -> Clip: ...
    @overload
    def __getitem__(self, index: slice) -> tuple[Clip, ...]: ...
    def __getitem__(self, index: int | slice) -> Clip | tuple[Clip, ...]:
        chosen = range(len(self))[index]
        if isinstance(chosen, range):
            return tuple(self.take(np.array(chosen, np.intp)))
        return next(self._make(chosen, chosen + 1))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and tuple(self) == tuple(other)


@dataclass(frozen=True)
class Corpus:
    """Clips, and the file or folder that listed them."""

    source: Path
    clips: Sequence[Clip]
    listings: tuple[Path, ...] = ()  # other files that its rows and labels were read from
    scheme: str | None = None  # the one that its makers defined its classes by
    dev_split: str | None = None  # the value of `split` that its makers set aside for tuning

    def __iter__(self) -> Iterator[Clip]:
        return iter(self.clips)

    def __len__(self) -> int:
        return len(self.clips)

    def column(self, column: str) -> list[str | None]:
        """Each clip's value in a column."""
        name = name_column(column)
        if isinstance(self.clips, LazyClips):
            values = self.clips.column(name)
        else:
            values = [clip.columns.get(name) for clip in self]
        if all(value is None for value in values):
            raise UsageError(f"{self.source} has no column {column!r}.")
        return values

    def values(self, column: str) -> list[str]:
        """Each clip's value, with labels and speakers in one spelling, to group the clips by."""
        spell = cache(partial(standard_value, column))
        return [spell(value or "") for value in self.column(column)]

    def where(self, column: str, *values: str) -> "Corpus":
        """The clips whose `column` holds one of `values`."""
        wanted = {standard_value(column, value) for value in values}
        return self.subset(np.array([value in wanted for value in self.values(column)]))

    def subset(self, keep: Bools) -> "Corpus":
        """The clips that a mask marks."""
        indices = np.flatnonzero(keep)
        if isinstance(self.clips, LazyClips):
            return replace(self, clips=self.clips.take(indices))
        return replace(self, clips=tuple(self.clips[i] for i in indices.tolist()))

    def files(self) -> list[Path]:
        """Every file that the corpus is made of."""
        return [self.source, *self.listings, *(clip.path for clip in self)]

    def locate(self, clip: Clip) -> str:
        """Where a clip is listed, for a message."""
        return clip.place or f"{self.source}, row {clip.row}"

    def log_error(self, clip: Clip, cause: str) -> None:
        log.error("%s: %s: %s", self.locate(clip), clip.shown_path, cause)


def process_clip(
    work: Callable[[Clip, Recording], Result], on_error: Callable[[Clip, str], Result], clip: Clip
) -> Result:
    """Open a clip and work on it. Audio that cannot be read gives `on_error(clip, cause)`.

    Batches, training, evaluation and corpus checks all take each clip through this.
    """
    try:
        with open_location(clip.source) if clip.is_remote else nullcontext(clip.source) as source:
            return work(clip, Recording(source, clip.options))
    except AudioError as error:
        # A row's path starts from its corpus's folder, which its record does not show.
        if isinstance(error.__cause__, FileNotFoundError) and clip.row_fields:
            return on_error(clip, f"the file does not exist at {clip.source!s}. Check the path.")
        return on_error(clip, str(error))


def map_clips(
    work: Callable[[Clip, Recording], Result],
    corpus: Corpus,
    on_error: Callable[[Clip, str], Result],
    description: str,
) -> list[Result]:
    """`process_clip` over all cores, with results in the corpus's order."""
    by_index = dict(process_clips(work, corpus, on_error, description))
    return [by_index[index] for index in range(len(corpus))]


def process_clips(
    work: Callable[[Clip, Recording], Result],
    corpus: Corpus,
    on_error: Callable[[Clip, str], Result],
    description: str,
) -> Iterator[tuple[int, Result]]:
    """Each clip's index and result, as they come. A stall is an error too."""
    order = decoding_order(clips := list(corpus))
    results = map_guarded(
        partial(process_clip, work, on_error), (clips[i] for i in order), on_error
    )
    return zip(order, track(results, description, len(clips)), strict=True)


def decoding_order(clips: Sequence[Clip]) -> list[int]:
    """File by file and forwards in time, so that a file's clips share its decoding."""
    ranks = dict[Path, int]()
    places = [(ranks.setdefault(x.path, len(ranks)), x.options.start_s or 0) for x in clips]
    return sorted(range(len(clips)), key=places.__getitem__)
