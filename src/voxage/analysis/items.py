"""The unit of a batch: one recording, and what its records carry."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from voxage.audio import ReadOptions, Source


class SpeakerTurn(NamedTuple):
    """What a diariser says."""

    speaker: str
    start_s: float
    end_s: float


@dataclass(frozen=True)
class Item:
    """One recording to hear or, with `error`, an input that could not be listed."""

    name: str
    source: Source
    options: ReadOptions
    row_fields: Mapping[str, Any] = field(default_factory=dict)
    error: str | None = None
    is_remote: bool = False  # the source is an fsspec location that the user named
    turns: tuple[SpeakerTurn, ...] = ()
