"""Kaldi data folders: `wav.scp`, and optionally `segments`, `utt2spk` and files of labels.

An entry of `wav.scp` may be a shell command. None is ever run: one that only decodes a file is
read as that file's name.
"""

import logging
import os
import re
from collections.abc import Callable, Container, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from voxage.audio import ReadOptions
from voxage.corpus.clips import Corpus
from voxage.corpus.formats.cells import Table
from voxage.corpus.formats.text import open_text
from voxage.corpus.manifest import TableClips
from voxage.corpus.recognition import KALDI_RECORDINGS
from voxage.errors import CorpusError
from voxage.labels import parse_age, parse_gender

_LABEL_FILES = ("utt2spk", "utt2lang", "utt2age", "spk2age", "utt2gender", "spk2gender")
_COLUMNS = ("id", "recording", "start", "end")
_FILE = r"""['"]?(?P<file>[^|;&<>`$'"\s-][^|;&<>`$'"]*?)['"]?"""
_SPH_FLAGS = r"(?: -f \w+| -p| -c (?P<{}>[12]))*"
_TO_WAV = r"(?: -(?:ar|ab|threads) \d+| -ac 1| -f wav| -map_channel 0\.0\.(?P<channel>\d+))+"
_DECODERS = [
    re.compile(rf"(?:\S*/)?{command} ?\|")
    for command in (
        rf"ffmpeg(?: -threads \d+)? -i {_FILE}{_TO_WAV} (?:pipe:1|-)",
        rf"sph2pipe{_SPH_FLAGS.format('side')} {_FILE}{_SPH_FLAGS.format('late_side')}"
        rf"(?: \| ffmpeg -threads 1 -i pipe:0{_TO_WAV} pipe:1)?",
        rf"flac(?: -[cds]+| --(?:stdout|decode|silent))+ {_FILE}",
        rf"sox {_FILE}(?: -[rb] \w+| -c 1| -t wav)+ -",
        rf"cat {_FILE}",
    )
]
_NOT_A_FILE = re.compile(r".*\||\w+://.*|.*\.ark:\d+")
_SAMPLED_PATHS = 20

log = logging.getLogger(__name__)


class _Utterance(NamedTuple):
    row: int
    id: str
    recording: str
    start: str = ""
    end: str = ""
    channel: str = ""


def read(path: Path, options: ReadOptions) -> Corpus:
    """The folder, or its `wav.scp`."""
    folder = path if path.is_dir() else path.parent
    scp, segments = folder / KALDI_RECORDINGS, folder / "segments"
    source, entries = scp, list(_read_lines(scp))
    sounds = {key: _locate_sound(entry) for _, key, entry in entries}
    if unread := [row for row, key, _ in entries if _NOT_A_FILE.fullmatch(sounds[key][0])]:
        log.warning(
            "%s: %d entries, first in row %d, are commands, addresses or archives, which voxage "
            "never runs or fetches. They count as missing. Save their sound as files.",
            *(scp, len(unread), unread[0]),
        )
    if segments.exists():
        source, utterances = segments, list(_read_segments(segments, sounds))
        if n_unused := len(sounds.keys() - {each.recording for each in utterances}):
            log.warning("%s: %d recordings have no segment, and are not used.", scp, n_unused)
    else:
        utterances = [_Utterance(row, key, key) for row, key, _ in entries]
    columns = {name: [getattr(each, name) for each in utterances] for name in _COLUMNS}
    columns["path"] = [sounds[each.recording][0] for each in utterances]
    columns["channel"] = [sounds[each.recording][1] or each.channel for each in utterances]
    columns |= _read_labels(folder, columns["id"])
    texts = ((name, pa.array(cells, pa.string())) for name, cells in columns.items())
    table = Table.of_columns(source, texts, np.array([each.row for each in utterances]))
    clips = TableClips.read(table, options)
    clips.warn_of_two_genders()
    listings = (scp, *(folder / name for name in _LABEL_FILES))
    return Corpus(source, replace(clips, folder=_root(folder, columns["path"])), listings)


def _read_lines(file: Path) -> Iterator[tuple[int, str, str]]:
    """The number of each line that is not empty, its key, and the rest of it."""
    rows: dict[str, int] = {}
    for row, line in enumerate(open_text(file), 1):
        if fields := line.split(maxsplit=1):
            if (first := rows.setdefault(fields[0], row)) != row:
                raise CorpusError(f"{file}, row {row}: {fields[0]!r} is also in row {first}.")
            yield row, fields[0], "".join(fields[1:]).strip()


def _locate_sound(entry: str) -> tuple[str, str]:
    """An entry's file, and its channel from 0 if it names one. Other commands stay as they are."""
    if entry.endswith("|"):
        for decoder in _DECODERS:
            match = decoder.fullmatch(" ".join(entry.split()))
            if match and not re.search(r" -\w", match["file"]):  # an option that is not known
                found = match.groupdict()
                side = found.get("side") or found.get("late_side")
                return match["file"], str(int(side) - 1) if side else found.get("channel") or ""
    return entry, ""


def _read_segments(file: Path, recordings: Container[str]) -> Iterator[_Utterance]:
    for row, utterance, rest in _read_lines(file):
        if len(fields := rest.split()) not in (3, 4):
            raise CorpusError(
                f"{file}, row {row}: it needs a name, a recording, a start and an end."
            )
        recording, start, end, *channel = fields
        if recording not in recordings:
            raise CorpusError(f"{file}, row {row}: {recording!r} is not in {KALDI_RECORDINGS}.")
        end = "" if re.fullmatch(r"-1(\.0*)?", end) else end
        yield _Utterance(row, utterance, recording, start, end, "".join(channel))


def _read_labels(folder: Path, utterances: list[str]) -> dict[str, list[str]]:
    """An utterance's own label comes before its speaker's."""
    columns = {}
    for column, name in [("speaker", "utt2spk"), ("language", "utt2lang")]:
        if values := _read_map(folder / name, str, utterances):
            columns[column] = [values.get(each, "") for each in utterances]
    speakers = columns.get("speaker", utterances)
    for column, parse in [("age", parse_age), ("gender", parse_gender)]:
        own = _read_map(folder / f"utt2{column}", parse, utterances)
        shared = _read_map(folder / f"spk2{column}", parse, speakers)
        pairs = zip(utterances, speakers, strict=True)
        columns[column] = [own.get(each) or shared.get(speaker, "") for each, speaker in pairs]
    return columns


def _read_map(file: Path, check: Callable[[str], object], keys: list[str]) -> dict[str, str]:
    values: dict[str, str] = {}
    for row, key, value in _read_lines(file) if file.exists() else ():
        try:
            check(value)
        except ValueError as error:
            raise CorpusError(f"{file}, row {row}: {error}") from None
        values[key] = "" if value == "None" else value  # as Lhotse writes what it does not know
    if strays := values.keys() - set(keys):
        message = "%s: %d names, such as %r, belong to no clip, and are not used."
        log.warning(message, file, len(strays), min(strays))
    return values


def _root(folder: Path, paths: list[str]) -> Path:
    """Kaldi's paths start from where its recipe ran: most often a folder above, or here."""
    sample = [each for each in paths if not os.path.isabs(each)][:_SAMPLED_PATHS]  # noqa: PTH117
    roots = (folder, *folder.resolve().parents, Path())
    return max(roots, key=lambda root: sum(os.path.lexists(root / each) for each in sample))
