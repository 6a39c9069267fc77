"""Reading a corpus of any kind.

Readers are imported where they are used, so that `import voxage` does not load PyArrow.
"""

import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING

from voxage.audio import ReadOptions
from voxage.corpus.clips import Corpus
from voxage.corpus.recognition import COMMON_VOICE_LIST, DataFrame, Kind, is_frame, kind_of
from voxage.errors import UsageError
from voxage.files import PathLike
from voxage.labels import DEFAULT_SCHEME, get_scheme

if TYPE_CHECKING:
    from voxage.corpus.formats.cells import Table

CorpusLike = Corpus | PathLike | DataFrame

log = logging.getLogger(__name__)


def is_corpus(given: object) -> bool:
    """Whether an input to `predict` lists recordings, and is not one or a plain folder of them."""
    if isinstance(given, str | os.PathLike):
        return kind_of(Path(os.fsdecode(given))) is not None
    return isinstance(given, Corpus) or is_frame(given)


def as_corpus(corpus: CorpusLike, scheme: str | None = None) -> Corpus:
    return corpus if isinstance(corpus, Corpus) else read_corpus(corpus, scheme=scheme)


def read_corpus(
    path: PathLike | DataFrame, options: ReadOptions | None = None, *, scheme: str | None = None
) -> Corpus:
    """Read a manifest, a data frame, aGender, Common Voice, Kaldi, or folders named by class.

    `options` says how to read every file; a row's `start`, `end` and `channel` override it.
    `scheme` says which ages a folder named for an age group holds.
    """
    from voxage.corpus.formats.typed import read_frame
    from voxage.corpus.layouts import agender, class_folders, kaldi

    options = options or ReadOptions()
    if is_frame(path):
        return _read_manifest(read_frame(path), options)
    if not isinstance(path, str | os.PathLike):
        raise UsageError(f"a corpus is a path or a data frame, not {type(path).__name__}.")
    kind = kind_of(path := Path(path))
    if kind == "agender":
        return agender.read(path, options)
    if kind == "kaldi":
        return kaldi.read(path, options)
    if kind == "common_voice":
        log.info("%s: reading %s. For other clips, name their table.", path, COMMON_VOICE_LIST)
        return read_corpus(path / COMMON_VOICE_LIST, options)
    if os.path.isdir(path):  # noqa: PTH112 (it never raises)
        return class_folders.read(path, options, get_scheme(scheme or DEFAULT_SCHEME))
    return _read_manifest(_read_table(path, kind), options)


def _read_table(path: Path, kind: Kind | None) -> "Table":
    from voxage.corpus.formats import delimited, typed, workbook

    readers = {
        "workbook": workbook.read_workbook,
        "parquet": typed.read_parquet,
        "json_lines": typed.read_json_lines,
    }
    return readers.get(kind or "", delimited.read_delimited)(path)


def _read_manifest(table: "Table", options: ReadOptions) -> Corpus:
    from voxage.corpus.layouts import common_voice
    from voxage.corpus.manifest import TableClips

    if common_voice.is_list(table):
        return common_voice.read(table, options)
    clips = TableClips.read(table, options)
    clips.warn_of_two_genders()
    return Corpus(table.source, clips)
