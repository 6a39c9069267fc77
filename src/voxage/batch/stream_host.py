"""Live streams in a process of their own, so that a server's calls do not share one Python lock."""

import signal
import weakref
from collections.abc import Callable
from itertools import count
from typing import Literal, NamedTuple, cast

from voxage.batch.process import DEATH, WorkerProcess, answer_requests, exit_after
from voxage.core.errors import VoxageError, advising, current_interface
from voxage.core.records import Record
from voxage.inference.diarisation import Diariser
from voxage.inference.streaming import Stream

Action = Literal["feed", "settle", "finish", "close"]
Opener = Callable[[Diariser], Stream]  # it must survive pickling
_Request = tuple[int, object, Action, bytes | bytearray]  # a stream's key, and how to open it


class StreamState(NamedTuple):
    """A stream as of one update, which can be read while the next is made."""

    talker: Record
    caller: Record  # the latest talker who is not a known voice
    voices: list[Record]
    wait_s: float
    is_settled: bool

    @classmethod
    def of(cls, stream: Stream) -> "StreamState":
        voices = [each for each in stream.records if each.voice is not None]
        return cls(stream.estimate, stream.caller, voices, stream.wait_s, stream.is_settled)


class StreamHost:
    """The process starts at first use, and again if it dies. One thread at a time may `ask` it.

    It ends itself if a request takes `timeout_s`, so that a hang does not stop all later calls.
    """

    def __init__(self, diariser: Diariser, timeout_s: float = 120) -> None:
        self.diariser, self.keys, self._timeout_s = diariser, count(), timeout_s
        self._worker: WorkerProcess | None = None

    def ask(self, request: _Request) -> object:
        try:
            if not self._worker or self._worker.process.poll() is not None:
                self._stop()
                self._worker = WorkerProcess(__name__)
                weakref.finalize(self, self._worker.stop)
                self._worker.ask(self.diariser)
            reply = self._worker.ask((request, self._timeout_s))
        except DEATH:
            self._stop()
            raise ChildProcessError("its worker process ended") from None
        if isinstance(reply, Exception):
            raise reply
        return reply

    def _stop(self) -> None:
        if self._worker:
            self._worker.stop()


class HostedStream:
    """Making one does not wait for its host, and raises for wrong settings. Its methods do wait."""

    def __init__(self, host: StreamHost, opener: Opener) -> None:
        twin = opener(host.diariser)
        self.bytes_per_s, self.state = twin.bytes_per_s, StreamState.of(twin)
        self._host, self._key, self._is_closed = host, next(host.keys), False
        self._opening: object = opener, current_interface()

    def feed(self, audio: bytes | bytearray) -> StreamState:
        """As `Stream.feed` with `settle=False`."""
        return self._ask("feed", audio)

    def settle(self) -> None:
        self._ask("settle")

    def finish(self) -> StreamState:
        return self._ask("finish")

    def close(self) -> None:
        """Free its audio in the host. Later calls do nothing."""
        if not self._opening:
            self._ask("close")
        self._is_closed = True

    def _ask(self, action: Action, audio: bytes | bytearray = b"") -> StreamState:
        if not self._is_closed:
            request, self._opening = (self._key, self._opening, action, audio), None
            self.state = cast(StreamState, self._host.ask(request) or self.state)
        return self.state


class _Streams:
    """The host's side. Its first message is the diariser."""

    def __init__(self) -> None:
        self._streams: dict[int, Stream] = {}

    def reply_to(self, message: Diariser | tuple[_Request, float]) -> object:
        if isinstance(message, Diariser):
            self._diariser = message
            return None
        request, timeout_s = message
        exit_after(timeout_s)
        try:
            return self._act(*request)
        except (VoxageError, ChildProcessError) as error:
            return error.with_traceback(None)
        except Exception as error:  # which might not survive pickling. The other calls go on.
            return RuntimeError(f"{type(error).__name__}: {error}")

    def _act(
        self, key: int, opening: object, action: Action, audio: bytes | bytearray
    ) -> StreamState | None:
        streams = self._streams
        if isinstance(opening, tuple):
            with advising(opening[1]):
                streams[key] = opening[0](self._diariser)
        if action == "close":
            streams.pop(key, None)
            return None
        if key not in streams:
            raise ChildProcessError("its worker process ended")
        if action == "feed":
            streams[key].feed(audio, settle=False)
        else:
            getattr(streams[key], action)()
        return StreamState.of(streams[key])


def main() -> None:
    # systemd signals every process of a server, whose open calls must still be finished.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    answer_requests(_Streams().reply_to, idle_s=None)
