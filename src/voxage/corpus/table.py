"""How a manifest names its columns, and what is not part of a cell."""

import re

# Each stands in for a column that the table lacks. The first that it has is taken.
OTHER_NAMES = {
    "path": ("file_path", "filepath", "audio_path", "file_name", "filename", "file"),
    "speaker": ("speaker_id", "client_id"),
    "gender": ("sex",),
    "start": ("start_s",),
    "end": ("end_s",),
}
PATH_NAMES = ("path", *OTHER_NAMES["path"])
# Spaces of every kind, and the marks of no width that pasting and joining files leave behind.
BLANKS = "".join(c for c in map(chr, range(0x3001)) if c.isspace()) + "\u200b\ufeff"


def name_column(heading: str) -> str:
    return re.sub(r"[\s-]+", "_", heading.strip(BLANKS).lower())
