"""The errors that voxage raises. Each message is a sentence that a user can act on.

Advice depends on who reads it: the command has options, Python has arguments, and the server
has query parameters.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal

Interface = Literal["command", "python", "http", "websocket"]

_of_process: list[Interface] = ["python"]
_of_context: ContextVar[Interface] = ContextVar("interface")


class VoxageError(Exception):
    """Base of every error that the input, not a bug, has caused."""


class UsageError(VoxageError, ValueError):
    """Arguments that are wrong whatever the data."""


class AudioError(VoxageError):
    """An input that cannot be read as audio."""


class TooLongError(VoxageError):
    """A file with more audio than `AsyncModel` was told to accept."""


class CorpusError(VoxageError):
    """A corpus that cannot be read, or cannot support what was asked of it."""


class RecipeError(UsageError):
    """A recipe that cannot be read."""


class ModelError(VoxageError):
    """A model file that cannot be used."""


def current_interface() -> Interface:
    return _of_context.get(_of_process[-1])


@contextmanager
def advising(interface: Interface) -> Iterator[None]:
    """Word advice for this interface, in this thread or task."""
    token = _of_context.set(interface)
    try:
        yield
    finally:
        _of_context.reset(token)


@contextmanager
def advising_process(interface: Interface) -> Iterator[None]:
    """As `advising`, for every thread that has no interface of its own."""
    _of_process.append(interface)
    try:
        yield
    finally:
        _of_process.pop()


def advice(command: str, python: str, http: str = "", websocket: str = "") -> str:
    """The text for the current interface. It is empty for one that offers no remedy."""
    texts = {"command": command, "python": python, "http": http, "websocket": websocket}
    return texts[current_interface()]


def option(name: str, value: str | int | None = None) -> str:
    """How the reader gives a setting: `--sample-rate 8000`, or `sample_rate=8000`."""
    flag = f"--{name.replace('_', '-')}"
    if value is None:
        return advice(flag, f"{name}=", name, name)
    argument = f'"{value}"' if isinstance(value, str) else value
    return advice(f"{flag} {value}", f"{name}={argument}", f"{name}={value}", f"{name}={value}")


def command(name: str) -> str:
    """What the reader calls an operation: `voxage evaluate`, or the function `evaluate`."""
    return advice(f"voxage {name}", name, f"/v1/{name}")


def counted(number: int, singular: str, plural: str | None = None) -> str:
    """`1 file` and `2 files`, or with both forms given, `1 clip has` and `2 clips have`."""
    return f"{number:,} {singular if number == 1 else plural or singular + 's'}"
