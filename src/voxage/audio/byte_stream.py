"""Files, bytes, file objects and pipes, made to look alike to FFmpeg."""

import io
import os
import shutil
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, BinaryIO, NamedTuple, TypeAlias

from voxage.audio.signatures import needs_seeking
from voxage.errors import AudioError

Encoded: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview | BinaryIO

HEAD_BYTES = 4096
TAIL_BYTES = 1 << 16  # holds the longest Ogg page
SPOOL_BYTES = 1 << 24  # a longer copy of a pipe goes to disk


class Ending(NamedTuple):
    n_bytes: int
    tail: bytes


class ByteStream(ABC):
    """A binary file from its current position on, which can be rewound while it is probed.

    It has no name, so FFmpeg goes by the content alone. Its methods are called from C, where
    PyAV would print an exception, so a failure ends the stream and waits for `check`.
    """

    def __init__(self, file: IO[bytes], head: bytes) -> None:
        """`head` is what has been read from the file already."""
        self.head = head
        self._file = file
        self._failure: BaseException | None = None

    def read(self, size: int) -> bytes:
        if self._failure is None:
            try:
                return bytes(self._read(size))
            except BaseException as failure:
                self._failure = failure
        return b""

    def check(self) -> None:
        """Raise whatever made a read fail."""
        if self._failure is not None:
            raise self._failure

    @abstractmethod
    def _read(self, size: int) -> bytes: ...

    @abstractmethod
    def rewind(self) -> None: ...

    @abstractmethod
    def stop_rewinding(self) -> None:
        """Promise that `rewind` will not be called again."""

    @abstractmethod
    def seekable(self) -> bool: ...

    @abstractmethod
    def ending(self) -> Ending:
        """The size and the last bytes. This uses up a pipe."""


class _SeekableStream(ByteStream):
    def __init__(self, file: IO[bytes], head: bytes) -> None:
        super().__init__(file, head)
        self._origin = file.tell() - len(head)
        file.seek(0, os.SEEK_END)
        self._size = file.tell() - self._origin
        self._position = 0

    def _read(self, size: int) -> bytes:
        if self._position >= self._size:
            return b""
        self._file.seek(self._origin + self._position)
        data = self._file.read(size)
        self._position += len(data)
        return data

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if not 0 <= position < 1 << 62:
            return -1
        self._position = position
        return position

    def tell(self) -> int:
        return self._position

    def rewind(self) -> None:
        self._position = 0

    def stop_rewinding(self) -> None:
        pass

    def seekable(self) -> bool:
        return True

    def ending(self) -> Ending:
        self._file.seek(self._origin + max(0, self._size - TAIL_BYTES))
        return Ending(self._size, self._file.read(TAIL_BYTES))


class _PipeStream(ByteStream):
    def __init__(self, file: IO[bytes], head: bytes) -> None:
        super().__init__(file, head)
        self._replay, self._recording = io.BytesIO(head), True
        self._size, self._tail = len(head), head

    def _read(self, size: int) -> bytes:
        if replayed := self._replay.read(size):
            return replayed
        data = self._file.read(size)
        if self._recording:
            self._replay.write(data)
        self._size += len(data)
        self._tail = (self._tail + data)[-TAIL_BYTES:]
        return data

    def rewind(self) -> None:
        self._replay.seek(0)

    def stop_rewinding(self) -> None:
        self._recording = False

    def seekable(self) -> bool:
        return False

    def ending(self) -> Ending:
        self._replay.seek(0, os.SEEK_END)
        while self.read(TAIL_BYTES):  # tags may follow the sound
            pass
        return Ending(self._size, self._tail)


@contextmanager
def open_bytes(source: Encoded) -> Iterator[ByteStream]:
    """Open a source, turning the system's errors into sentences. A caller's file stays open."""
    try:
        with ExitStack() as opened:
            yield _as_stream(_as_file(source, opened), opened)
    except FileNotFoundError as error:
        raise AudioError("the file does not exist. Check the path.") from error
    except PermissionError as error:
        raise AudioError("the file may not be read. Check its permissions.") from error
    except (OSError, EOFError) as error:
        cause = getattr(error, "strerror", None) or error
        raise AudioError(f"the file cannot be read ({cause}).") from error


def _as_file(source: Encoded, opened: ExitStack) -> IO[bytes]:
    if isinstance(source, bytes | bytearray | memoryview):
        return io.BytesIO(bytes(source))
    if not isinstance(source, str | os.PathLike):
        return source
    name = os.fsdecode(source)
    if not name or "\0" in name:
        raise FileNotFoundError(name)
    if Path(name).is_dir():
        raise AudioError("this is a folder, not a file. Name the files in it.")
    return opened.enter_context(Path(name).open("rb"))


def _as_stream(file: IO[bytes], opened: ExitStack) -> ByteStream:
    head = _read_head(file)
    if not head:
        raise AudioError("the file is empty.")
    if hasattr(file, "seekable") and file.seekable():
        return _SeekableStream(file, head)
    if not needs_seeking(head):
        return _PipeStream(file, head)
    spool = opened.enter_context(tempfile.SpooledTemporaryFile(SPOOL_BYTES))  # noqa: SIM115
    spool.write(head)
    shutil.copyfileobj(file, spool)
    spool.seek(len(head))
    return _SeekableStream(spool, head)


def _read_head(file: IO[bytes]) -> bytes:
    head = b""
    while len(head) < HEAD_BYTES and (more := file.read(HEAD_BYTES - len(head))):
        head += more
    return head
