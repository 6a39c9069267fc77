"""The record: one voice's result, the same in the library and on the command line."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

Status = Literal["ok", "no_speech", "error"]

CORPUS_FIELDS = ("id", "speaker", "start_s", "end_s", "declared_age", "declared_gender")
NOTE_FIELDS = ("error", "warning")


@dataclass(frozen=True, kw_only=True)
class Record:
    """What voxage heard in one voice. Unless `status` is `ok`, the estimates are None."""

    source: str
    channel: int | None = None
    status: Status
    duration_s: float | None = None
    speech_s: float | None = None
    label: str | None = None
    gender: str | None = None
    age_group: str | None = None
    age: float | None = None
    age_low: float | None = None
    age_high: float | None = None
    probabilities: dict[str, float] | None = None

    error: str | None = None
    warning: str | None = None

    # From a corpus row, to join the record back to it.
    id: str | None = None
    speaker: str | None = None
    start_s: float | None = None
    end_s: float | None = None
    declared_age: str | None = None
    declared_gender: str | None = None

    def to_dict(self) -> dict[str, Any]:
        """The record as plain data. Notes and corpus fields are there only if they are set."""
        optional = (*NOTE_FIELDS, *CORPUS_FIELDS)
        return {k: v for k, v in asdict(self).items() if v is not None or k not in optional}
