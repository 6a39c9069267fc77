"""How a manifest names its columns, and what makes no difference to a value."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from voxage.core.errors import CorpusError
from voxage.core.labels import parse_age, parse_gender

# Each stands in for a column that the table lacks. The first that it has is taken.
OTHER_NAMES = {
    "path": (
        *("file_path", "filepath", "audio_path", "file_name", "filename", "file"),
        *("audio_filepath", "audio_file", "audio_file_name"),
    ),
    "speaker": ("speaker_id", "client_id"),
    "age": ("age_(years)", "age_years"),
    "gender": ("sex",),
    "start": ("start_s", "start_(s)"),
    "end": ("end_s", "end_(s)"),
}
STANDARD_NAMES = {each: name for name, others in OTHER_NAMES.items() for each in (name, *others)}
PATH_NAMES = ("path", *OTHER_NAMES["path"])
# Spaces of every kind, and the marks of no width that pasting and joining files leave behind.
BLANKS = "".join(c for c in map(chr, range(0x3001)) if c.isspace()) + "\u200b\ufeff"

HEADER_SEARCH_ROWS = 200


class Header(Struct, frozen=True):
    """What tells the header of one kind of table from a title above it."""

    needed: tuple[str, ...]
    known: Mapping[str, str]  # from each name of a column to its standard one
    advice: str

    def find(self, rows: Sequence[Sequence[str]]) -> tuple[int, int] | None:
        """The rank and index of the first row with the needed columns and the most known ones.

        A title or a transcript may hold the words too.
        """
        names = ({self.known.get(name_column(value)) for value in row} - {None} for row in rows)
        found = ((-len(each), at) for at, each in enumerate(names) if each.issuperset(self.needed))
        return min(found, default=None)

    def missing(self, source: Path) -> CorpusError:
        return CorpusError(f"{source} has no `{self.needed[0]}` column. {self.advice}")


MANIFEST = Header(
    ("path",),
    STANDARD_NAMES,
    "A manifest is a table whose header names its columns, such as: path,speaker,age,gender",
)


def name_column(heading: str) -> str:
    return re.sub(r"[\s-]+", "_", heading.strip(BLANKS).lower())


def standard_column(heading: str) -> str:
    """The standard column that a heading stands for, or else its own name."""
    name = name_column(heading)
    return STANDARD_NAMES.get(name, name)


def standard_value(heading: str, value: str) -> str:
    """One spelling for values that mean the same, such as `F` and `female`, or `34.0` and `34`."""
    column = standard_column(heading)
    with suppress(ValueError):
        if column in ("age", "gender"):
            return str((parse_age if column == "age" else parse_gender)(value) or value)
    return value.casefold() if column == "speaker" else value
