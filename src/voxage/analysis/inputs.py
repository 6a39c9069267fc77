"""What a user names as input, as a list of single recordings."""

import io
import logging
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from voxage.audio import HEADERLESS_SUFFIXES, ReadOptions, Source
from voxage.corpus import Corpus, is_corpus, read_corpus
from voxage.errors import CorpusError, UsageError

# What a folder is searched for. A file that is named by itself is read whatever it is called.
MEDIA_SUFFIXES = HEADERLESS_SUFFIXES | {
    f".{suffix}"
    for suffix in """
    3g2 3gp aac ac3 aif aifc aiff amr ape asf au avi awb caf dts eac3 flac flv m2ts m4a m4b m4v
    mka mkv mov mp2 mp3 mp4 mpeg mpg mpga mts mxf nist oga ogg ogv opus ra rf64 rm sph spx ts tta
    vob voc w64 wav wav49 wave weba webm wma wmv wv
    """.split()  # noqa: SIM905
}

Input = Source | Corpus

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Item:
    """One recording to hear or, with `error`, an input that could not be listed."""

    name: str
    source: Source
    options: ReadOptions
    row_fields: Mapping[str, Any] = field(default_factory=dict)
    error: str | None = None


def list_items(given: Input, options: ReadOptions) -> Iterator[Item]:
    """The recordings of a file, a folder, a corpus, bytes, a file object or an array."""
    if isinstance(given, Corpus):
        if options != ReadOptions():
            raise UsageError("a corpus is already read. Give these options to read_corpus instead.")
        yield from corpus_items(given)
    elif not isinstance(given, str | os.PathLike):
        yield Item(_name_of(given), given, options)
    elif os.path.isdir(name := os.fspath(given)):  # noqa: PTH112 (it never raises)
        yield from _folder_items(name, options)
    elif is_corpus(name):
        try:
            yield from corpus_items(read_corpus(name, options))
        except CorpusError as error:
            yield Item(name, name, options, error=str(error))
    else:
        yield Item(name, name, options)


def snapshot(given: Input) -> Input:
    """A source that stays as it is when its owner refills the array or closes the file."""
    if isinstance(given, np.ndarray | bytearray | memoryview):
        return given.copy() if isinstance(given, np.ndarray) else bytes(given)
    if (
        isinstance(given, io.BufferedIOBase | io.RawIOBase)
        and not given.closed
        and given.readable()
    ):
        copied = io.BytesIO(given.read() or b"")
        copied.name = _name_of(given)
        return copied
    return given


def corpus_items(corpus: Corpus) -> Iterator[Item]:
    for clip in corpus:
        row_fields = {
            "id": clip.cells.get("id") or f"{corpus.source}:{clip.row}",
            "speaker": clip.speaker,
            "start_s": clip.options.start_s,
            "end_s": clip.options.end_s,
            "declared_age": clip.cells.get("age") or None,
            "declared_gender": clip.cells.get("gender") or None,
        }
        yield Item(clip.cells.get("path", str(clip.path)), clip.path, clip.options, row_fields)


def _name_of(source: Source) -> str:
    if isinstance(source, np.ndarray):
        return "<array>"
    if isinstance(source, bytes | bytearray | memoryview):
        return "<bytes>"
    name = getattr(source, "name", None)
    return ("-" if name == "<stdin>" else name) if isinstance(name, str) else "<file>"


def _folder_items(folder: str, options: ReadOptions) -> Iterator[Item]:
    """Every media file below a folder, in order. Hidden files and folders are passed over."""
    failures: list[OSError] = []
    visited: set[str] = set()  # links are followed, so they could lead in a circle
    n_found = n_others = 0
    for parent, folders, files in os.walk(folder, onerror=failures.append, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(name for name in files if not name.startswith(".")):
            if Path(name).suffix.lower() in MEDIA_SUFFIXES:
                n_found += 1
                path = os.path.join(parent, name)  # noqa: PTH118 (it keeps the user's spelling)
                yield Item(path, path, options)
            else:
                n_others += 1
    for failure in failures:
        error = f"{failure.filename}: the folder cannot be read: {failure.strerror}."
        yield Item(failure.filename, failure.filename, options, error=error)
    if not n_found and not failures:
        yield Item(folder, folder, options, error=f"{folder}: the folder holds no audio or video.")
    elif n_others:
        log.warning("%s: passed over %d files not named as audio or video.", folder, n_others)
