"""A batch: one job over many inputs, whose records are iterated, saved or written as text."""

import logging
import os
import sys
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from voxage.batch.idle import start_workers
from voxage.batch.input_keys import selection_of
from voxage.batch.jobs import Job, Result, SpeakerPredictor
from voxage.batch.journal import Journal
from voxage.batch.outputs import OutputKind, Outputs, files_of, report_unchanged
from voxage.batch.record_files import FILE_FORMATS, FORMAT_OF_SUFFIX, Columns, FileFormat
from voxage.batch.resuming import Run
from voxage.batch.running import run_batch
from voxage.core.errors import UsageError, advice, counted, option
from voxage.core.files import DeferredText, PathLike, Writable, has_content
from voxage.core.parallel import track
from voxage.core.records import CORPUS_FIELDS, Record
from voxage.core.watchdog import timeout
from voxage.corpus.clips import Clip
from voxage.corpus.formats import table_format
from voxage.corpus.inputs import ClipLister, Input
from voxage.corpus.rttm import Rttm
from voxage.corpus.shards import Shard
from voxage.inference.diarisation import Diariser

OnResult = Callable[[Result], object]

log = logging.getLogger(__name__)


class _Outline(NamedTuple):
    n_clips: int | None
    has_rows: bool


class _Inputs:
    """Sources are taken as they come, until something needs to go through them more than once."""

    def __init__(self, sources: Iterable[Input], lister: ClipLister) -> None:
        self._sources, self._lister, self._is_started = sources, lister, False

    @property
    def is_at_hand(self) -> bool:
        """An iterator may be slow, or fail, so no record should wait for many more of its items."""
        return isinstance(self._sources, Sequence)

    def clips(self) -> Iterator[Clip]:
        self._is_started = True
        for source in self._sources:
            yield from self._lister.clips(source)

    def sources(self) -> list[Input]:
        if self._is_started:
            raise UsageError("some of these records were taken already. Start a new batch.")
        if not isinstance(self._sources, list):
            self._sources = list(self._sources)
        return self._sources

    def entries(self) -> Iterator[Clip | Shard]:
        return chain.from_iterable(map(self._lister.entries, self.sources()))

    @cached_property
    def outline(self) -> _Outline:
        n_clips, has_rows, has_shards = 0, False, False
        for entry in self.entries():
            n_clips += 1
            has_shards |= isinstance(entry, Shard)
            has_rows |= isinstance(entry, Shard) or bool(entry.row_fields)
        return _Outline(None if has_shards else n_clips, has_rows)


class Batch(Iterator[Record]):
    """What `predict_many` and `segment_many` return. Iterate over it, or `save` it.

    Iterating takes only a few sources ahead. Everything else lists the sources again for each
    use, so that the names of a million files are never all in memory.
    """

    def __init__(
        self,
        job: Job,
        sources: Iterable[Input],
        lister: ClipLister,
        *,
        rttm: Rttm | None,
        model_files: Sequence[Path],
        timeout_s: float,
        ray: str | None,
    ) -> None:
        self._job, self._lister, self._rttm = job, lister, rttm
        self._model_files, self._timeout_s, self._ray = model_files, timeout_s, ray
        self._inputs = _Inputs(sources, lister)
        # It must not refer back to the batch, so that dropping the batch stops the work at once.
        self._records = _records_of(self._run(self._inputs.clips(), shows_progress=False))

    def __next__(self) -> Record:
        return next(self._records)

    def close(self) -> None:
        """Stop the work on the sources that were taken ahead."""
        self._records.close()

    def save(
        self,
        path: PathLike,
        *,
        file_format: FileFormat | None = None,
        resume: bool = False,
        overwrite: bool = False,
        on_result: OnResult | None = None,
    ) -> None:
        """Write each input's records to JSON Lines, CSV or Parquet as soon as they are ready.

        Parameters
        ----------
        file_format
            Without it, the extension chooses.
        resume
            Keep what an earlier run wrote to `path`, and read only the other inputs.
        overwrite
            Replace a file that does not hold records of this kind.
        """
        self._start_workers()
        path, columns = Path(path), self.columns
        file_format = file_format or FORMAT_OF_SUFFIX.get(path.suffix.lower())
        if file_format is None or file_format not in FILE_FORMATS:
            raise UsageError(f"{path}: records are saved as .csv, .jsonl or .parquet.")
        if file_format == "csv" and "embedding" in columns.occasional:
            raise UsageError(f"{path}: embeddings are saved as .jsonl or .parquet.")
        if resume and self._is_pooled:
            by, verb = option("by", "speaker"), advice("--resume", "resume")
            raise UsageError(f"{by} writes only at the end, so it has nothing to {verb}.")
        if resume and self._rttm:
            raise UsageError(f"a run with {option('rttm')} cannot be resumed.")
        if not self._is_pooled:
            columns = replace(columns, occasional=columns.occasional | {"input_key"})
        with timeout(self._timeout_s), Outputs(overwrite) as outputs:
            resume &= outputs.claim_records(path, file_format, columns, self.files(), resume)
            selection = selection_of(self._lister.options)
            run = Run(self.entries, self._run, self._job.estimator.settings, selection)
            journal = Journal(path, file_format, columns, run)
            if n_done := journal.resume() if resume else 0:
                log.info("Resuming: %s done already.", counted(n_done, "input is", "inputs are"))
            results = self._run(journal.still_to_do())
            with journal.writing() as append:
                for result in self._reported(results, on_result, n_done):
                    append(result.records)
        if journal.is_unchanged:
            report_unchanged(path)

    def write_text(
        self,
        begin: Callable[[Writable], OnResult],
        path: Path | None,
        kind: OutputKind | None = None,
        *,
        overwrite: bool = False,
        on_result: OnResult | None = None,
    ) -> None:
        """Write a format that cannot be resumed, to a file or else to standard output.

        `begin` writes any header, and returns what writes a result. `kind` is that of the output,
        if it is not a table of records.
        """
        self._start_workers()
        results = self._reported(self._run(self._inputs.clips()), on_result)
        with self._text_output(path, kind, overwrite) as saved:
            file = saved or sys.stdout
            write = begin(file)
            for result in results:
                if saved and not result.records[0].error:
                    saved.commit()
                write(result)
                file.flush()

    def logged(self) -> Iterator[Record]:
        """The records, with progress shown and errors logged."""
        for result in track(self._run(self._inputs.clips()), "Predicting", self.n_clips):
            if error := result.records[0].error:
                log.error("%s", error)
            yield from result.records

    @property
    def n_clips(self) -> int | None:
        """None if there are shards, whose size is unknown until they are read."""
        return self._inputs.outline.n_clips

    @property
    def columns(self) -> Columns:
        from_rows = CORPUS_FIELDS if self._inputs.outline.has_rows and not self._is_pooled else ()
        return replace(self.job_columns, occasional=frozenset({*self._job.fields, *from_rows}))

    @property
    def job_columns(self) -> Columns:
        """As `columns`, without those that only join a record to its corpus."""
        classes = self._job.estimator.outcomes.scheme.classes
        return Columns(frozenset(self._job.fields), self._lister.keep, classes)

    @property
    def diariser(self) -> Diariser:
        return self._job.estimator.diariser

    def entries(self) -> Iterator[Clip | Shard]:
        """The clips, with shards left closed."""
        return self._inputs.entries()

    def files(self) -> Iterator[PathLike | int]:
        """The paths and descriptors that it reads, which an output must not overwrite."""
        yield from chain(self._model_files, [self._rttm.path] if self._rttm else [])
        yield from (each for each in self._inputs.sources() if isinstance(each, str | os.PathLike))
        for entry in self.entries():
            yield from files_of(entry.location if isinstance(entry, Shard) else entry.source)
        yield from self._lister.listings()

    @property
    def _is_pooled(self) -> bool:
        return isinstance(self._job, SpeakerPredictor)

    def _start_workers(self) -> None:
        """A folder or a table takes a while to list, and nearly always holds several clips."""
        names = (x for x in self._inputs.sources() if isinstance(x, str | os.PathLike))
        is_listed = (os.path.isdir(x) or table_format(Path(x)) for x in islice(names, 1))  # noqa: PTH112
        if self._ray is None and any(is_listed):
            start_workers()

    def _run(self, clips: Iterable[Clip], *, shows_progress: bool = True) -> Iterator[Result]:
        clips = self._rttm.attach(clips) if self._rttm else clips
        results = run_batch(
            self._job,
            clips,
            timeout_s=self._timeout_s,
            ray=self._ray,
            in_groups=self._inputs.is_at_hand,
        )
        if not isinstance(self._job, SpeakerPredictor):
            return results
        # Speakers come only at the end, so their clips are what shows progress.
        return self._job.pool(track(results, "Clips", self.n_clips) if shows_progress else results)

    def _reported(
        self, results: Iterable[Result], on_result: OnResult | None, n_done: int = 0
    ) -> Iterator[Result]:
        total = self.n_clips and max(self.n_clips - n_done, 0)
        for result in track(results, "Predicting", total):
            if on_result:
                on_result(result)
            yield result
            for error in {record.error: None for record in result.records if record.error}:
                log.error("%s", error)
            for warning in {record.warning: None for record in result.records if record.warning}:
                log.warning("%s", warning)

    @contextmanager
    def _text_output(
        self, path: Path | None, kind: OutputKind | None, overwrite: bool
    ) -> Iterator[DeferredText | None]:
        """Earlier results stay as they are until the text is committed."""
        if path is None:
            yield None
            return
        with Outputs(overwrite) as outputs:
            if kind:
                outputs.claim(path, kind, self.files())
            else:
                outputs.claim_records(path, None, self.columns, self.files())
            with DeferredText(path, deferred=has_content(path)) as saved:
                yield saved
        if saved.is_deferred:
            report_unchanged(path)


def _records_of(results: Iterable[Result]) -> Generator[Record, None, None]:
    for result in results:
        yield from result.records
