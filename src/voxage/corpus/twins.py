"""One recording that is listed under two speakers' names."""

import hashlib
import math
import secrets
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Protocol

from voxage.audio import ReadOptions
from voxage.corpus.clips import Clip


class Sound(Protocol):
    """A clip, a key for the bytes of its file, and the speech that was found in it."""

    @property
    def clip(self) -> Clip: ...
    @property
    def content(self) -> str: ...
    @property
    def speech_s(self) -> float: ...


def file_digest(path: Path) -> str:
    """A key for a file's content. What is not a readable file gets one that matches nothing."""
    try:
        if path.is_file():
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        pass  # the decoder will name the cause
    return secrets.token_hex()


def find_twins(first: Sequence[Sound], second: Sequence[Sound]) -> Iterator[tuple[int, int]]:
    """The indices of clips that are mostly the same part of files with the same content."""
    rows_of: dict[str, dict[str | None, list[int]]] = defaultdict(lambda: defaultdict(list))
    for i, each in enumerate(first):
        if each.speech_s:
            rows_of[each.content][each.clip.speaker].append(i)
    for j, each in enumerate(second):
        for speaker, rows in rows_of.get(each.content, {}).items():
            if speaker != each.clip.speaker:
                options = each.clip.options
                yield from ((i, j) for i in rows if _overlap(first[i].clip.options, options))


def _overlap(a: ReadOptions, b: ReadOptions) -> bool:
    if None not in (a.channel, b.channel) and a.channel != b.channel:
        return False
    spans = [(each.start_s or 0, each.end_s or math.inf) for each in (a, b)]
    shared_s = min(end for _, end in spans) - max(start for start, _ in spans)
    return shared_s >= min(end - start for start, end in spans) / 2
