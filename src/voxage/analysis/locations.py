"""Places that fsspec reads, such as `s3://bucket/calls`. Only those that a user names are read."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

from voxage.errors import AudioError, VoxageError

_LOCATION = re.compile(r"[a-z][a-z0-9]+://", re.IGNORECASE)
_PASSWORD = re.compile(r"^(\w+://[^/:@]*):[^/]*@")


def is_location(name: str) -> bool:
    return bool(_LOCATION.match(name))


def is_web_address(name: str) -> bool:
    return name.lower().startswith(("http://", "https://", "ftp://"))


def without_secrets(name: str) -> str:
    """A location as records may show it: with no password, and no query of a signed address."""
    name = name.partition("?")[0] if is_web_address(name) else name
    return _PASSWORD.sub(r"\1@", name)


def list_location(location: str) -> list[str]:
    """The files at or below a location, or that its wildcards match, in order."""
    if is_web_address(location):  # where `?` starts a query, and a page is not a folder
        return [location]
    with _as_audio_errors():
        system, path = _open_system(location)
        if system.isfile(path):
            return [location]
        find = system.glob if re.search(r"[*?[]", path) else system.find
        found = find(path, detail=True)
        return [system.unstrip_protocol(x) for x in sorted(found) if found[x]["type"] == "file"]


@contextmanager
def open_location(location: object) -> Iterator[BinaryIO]:
    with _as_audio_errors():
        system, path = _open_system(str(location))
        with system.open(path, "rb") as file:
            yield file


def _open_system(location: str) -> tuple[Any, str]:
    import fsspec  # slow to import, and most inputs are local

    system, path = fsspec.url_to_fs(location)
    return system, path


@contextmanager
def _as_audio_errors() -> Iterator[None]:
    try:
        yield
    except VoxageError:
        raise
    except FileNotFoundError:
        raise AudioError("nothing is there. Check the location.") from None
    except Exception as error:  # each storage client raises errors of its own
        raise AudioError(f"it cannot be read ({error}).") from error
