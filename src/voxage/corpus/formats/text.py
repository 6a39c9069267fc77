"""Opening a corpus's files."""

import io
from pathlib import Path

from voxage.errors import CorpusError


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise CorpusError(f"{path} cannot be read: {error.strerror}.") from None


def open_text(path: Path) -> io.TextIOWrapper:
    """The lines of a UTF-8 file, whatever ends them."""
    content = read_bytes(path)
    try:
        content.decode()
    except UnicodeDecodeError as error:
        row = len(content[: error.start + 1].splitlines())
        raise CorpusError(
            f"{path}, row {row}: it is not UTF-8 text. Save it as UTF-8, which a spreadsheet "
            f'calls "CSV UTF-8".'
        ) from None
    return io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig")
