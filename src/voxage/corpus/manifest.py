"""Manifests: tables of `path`, `speaker`, `age` and `gender`."""

import logging
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from voxage.audio import ReadOptions
from voxage.corpus.clips import Clip, Corpus
from voxage.corpus.table import read_table
from voxage.errors import CorpusError
from voxage.files import PathLike
from voxage.labels import is_unknown, parse_labels

CorpusLike = Corpus | PathLike

# Each stands in for a column that the table lacks.
_OTHER_NAMES = {"sex": "gender", "speaker_id": "speaker", "start_s": "start", "end_s": "end"}
_SECONDS = re.compile(r"(?:(?:(\d+):)?(\d+):)?(\d+[.,]?\d*(?:e[-+]?\d+)?|[.,]\d+)", re.IGNORECASE)

log = logging.getLogger(__name__)


def is_corpus(given: object) -> bool:
    """Whether an input to `predict` lists recordings, and is not one or a plain folder of them."""
    if isinstance(given, str | os.PathLike):
        return os.fspath(given).lower().endswith((".csv", ".tsv")) and not Path(given).is_dir()
    return isinstance(given, Corpus)


def as_corpus(corpus: CorpusLike) -> Corpus:
    return corpus if isinstance(corpus, Corpus) else read_corpus(corpus)


def read_corpus(path: PathLike, options: ReadOptions | None = None) -> Corpus:
    """Read a manifest. Only its `path` column is required.

    `options` says how to read every file; a row's `start`, `end` and `channel` override it.
    """
    path, options, clips = Path(path), options or ReadOptions(), []
    for row, cells in read_table(path, key_column="path"):
        try:
            stand_ins = {
                name: cells[other] for other, name in _OTHER_NAMES.items() if other in cells
            }
            clips.append(_read_clip(path.parent, row, stand_ins | cells, options))
        except ValueError as error:
            raise CorpusError(f"{path}, row {row}: {error}") from None
    if not clips:
        raise CorpusError(f"{path} lists no clips. Add a row for each under its header.")
    _report_other_genders(path, clips)
    return Corpus(path, tuple(clips))


def _read_clip(folder: Path, row: int, cells: dict[str, str], options: ReadOptions) -> Clip:
    if not cells["path"]:
        raise ValueError("its path is empty. Name an audio file, or delete the row.")
    part = {
        "start_s": _read_seconds("start", cells.get("start", "")),
        "end_s": _read_seconds("end", cells.get("end", "")),
        "channel": _read_channel(cells.get("channel", "")),
    }
    given = {name: value for name, value in part.items() if value is not None}
    age, gender = parse_labels(cells.get("age", ""), cells.get("gender", ""))
    return Clip(
        path=folder / cells["path"].replace("\\", "/"),
        speaker=unicodedata.normalize("NFC", cells.get("speaker", "")) or None,
        age=age,
        gender=gender,
        options=replace(options, **given) if given else options,  # type: ignore[arg-type]
        row=row,
        cells=cells,
    )


def _read_seconds(column: str, text: str) -> float | None:
    if is_unknown(text):
        return None
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        raise ValueError(
            f"{column} {text!r} could be thousands or decimals. Write it with a point."
        )
    if not (match := _SECONDS.fullmatch(text)):
        raise ValueError(f"{column} {text!r} is not a time in seconds (12.5) or h:mm:ss (0:01:30).")
    hours, minutes, seconds = (float((part or "0").replace(",", ".")) for part in match.groups())
    return 3600 * hours + 60 * minutes + seconds


def _read_channel(text: str) -> int | None:
    if is_unknown(text):
        return None
    if not (match := re.fullmatch(r"(\d+)(?:[.,]0*)?", text)):
        raise ValueError(f"channel {text!r} is not a whole number. The first channel is 0.")
    return int(match[1])


def _report_other_genders(path: Path, clips: Iterable[Clip]) -> None:
    written = (clip.cells.get("gender", "") for clip in clips if clip.gender is None)
    if others := Counter(text for text in written if not is_unknown(text)):
        counts = ", ".join(f"{text!r} ({n})" for text, n in others.most_common(5))
        log.warning("%s: these genders are outside the classes, and not used: %s.", path, counts)
