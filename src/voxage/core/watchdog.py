"""Giving up on an input that stalls, such as a pipe with no writer or a dead network disk.

A timer runs while work waits for audio, and is paused while that audio is analysed. So a long
file, a slow model or a busy machine is never taken for a stall.
"""

import math
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from typing import Generic, Protocol, TypeVar

from msgspec import Struct

from voxage.core.errors import UsageError
from voxage.core.parallel import map_over_cores, stop_if_abandoned

Item = TypeVar("Item")
Result = TypeVar("Result")

DEFAULT_TIMEOUT_S = 60.0

_LONGEST_TIMEOUT_S = 1e6  # timers overflow beyond it
_TICK_S = 0.1
_GRACE_S = 1.0  # for cancelled work to leave native code, which must not outlive the interpreter


class Timer(Protocol):
    def restart(self) -> None: ...
    def pause(self) -> None: ...


_timer: ContextVar[Timer | None] = ContextVar("timer", default=None)
_timeout_s: ContextVar[float] = ContextVar("timeout_s", default=DEFAULT_TIMEOUT_S)


def checked_timeout(timeout_s: float) -> float:
    if not 0 < timeout_s < math.inf:
        raise UsageError(f"the timeout must be a number of seconds above 0, not {timeout_s!r}.")
    return min(timeout_s, _LONGEST_TIMEOUT_S)


def describe_stall(timeout_s: float) -> str:
    return f"it gave no audio for {timeout_s:g} s, and was given up."


@contextmanager
def timeout(seconds: float) -> Iterator[None]:
    """Set the timeout of every `map_guarded` and `take_guarded` inside the block."""
    token = _timeout_s.set(checked_timeout(seconds))
    try:
        yield
    finally:
        _timeout_s.reset(token)


def current_timeout_s() -> float:
    return _timeout_s.get()


def map_guarded(
    work: Callable[[Item], Result], items: Iterable[Item], on_stall: Callable[[Item, str], Result]
) -> Iterator[Result]:
    """As `map_over_cores`, but an item that stalls gives `on_stall(item, cause)`."""
    return map_over_cores(Watchdog(work, on_stall, _timeout_s.get()), items)


def take_guarded(items: Iterator[Item], on_stall: Callable[[str], Item]) -> Iterator[Item]:
    """Items that are read one after another. If the next stalls, `on_stall(cause)` is the last."""
    causes: list[str] = []
    take = Watchdog[None, Item | None](
        lambda _: next(items, None), lambda _, cause: causes.append(cause), _timeout_s.get()
    )
    while (item := take(None)) is not None:
        yield item
    yield from map(on_stall, causes)


class Watchdog(Struct, Generic[Item, Result]):
    """Does an item's work on a thread that can be left behind, and waits for it.

    Nothing can interrupt a blocked read. The thread ends when the read does, or with the process.
    """

    work: Callable[[Item], Result]
    on_stall: Callable[[Item, str], Result]
    timeout_s: float

    def __call__(self, item: Item) -> Result:
        timer, outcome, ended = _TickTimer(), Future[Result](), threading.Event()

        def run() -> None:
            try:
                with timed_by(timer):
                    outcome.set_result(self.work(item))
            except BaseException as error:
                outcome.set_exception(error)
            ended.set()

        try:
            threading.Thread(target=copy_context().run, args=[run], daemon=True).start()
            while not ended.wait(_TICK_S):
                stop_if_abandoned()
                if timer.tick() * _TICK_S >= self.timeout_s:
                    timer.is_cancelled = True
                    return self.on_stall(item, describe_stall(self.timeout_s))
        except BaseException:
            timer.is_cancelled = True
            ended.wait(_GRACE_S)
            raise
        return outcome.result()


class _TickTimer:
    """It counts ticks and reads no clock, so time spent suspended by Ctrl-Z does not count."""

    def __init__(self) -> None:
        self.is_cancelled = self._is_paused = self._was_restarted = False
        self._n_quiet_ticks = 0

    def restart(self) -> None:
        if self.is_cancelled:
            raise CancelledError
        self._was_restarted, self._is_paused = True, False

    def pause(self) -> None:
        self._is_paused = True

    def tick(self) -> int:
        is_alive, self._was_restarted = self._is_paused or self._was_restarted, False
        self._n_quiet_ticks = 0 if is_alive else self._n_quiet_ticks + 1
        return self._n_quiet_ticks


@contextmanager
def timed_by(timer: Timer) -> Iterator[None]:
    """Start `timer`, and send it the signs of life of the work inside the block."""
    token = _timer.set(timer)
    try:
        timer.restart()
        yield
    finally:
        _timer.reset(token)


def heartbeat() -> None:
    """Say that the input is flowing. It starts the timer again, if there is one."""
    if timer := _timer.get():
        timer.restart()


def timed(items: Iterable[Item]) -> Iterator[Item]:
    """The same items. The timer runs while each is awaited, and is paused while it is used."""
    timer = _timer.get()
    if timer is None:
        yield from items
        return
    timer.restart()
    for item in items:
        timer.pause()
        yield item
        timer.restart()
    timer.pause()
