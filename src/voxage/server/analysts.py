"""The threads that analyse live sound, so that the event loop never does."""

import asyncio
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from itertools import count
from queue import PriorityQueue
from typing import Any, TypeVar

Result = TypeVar("Result")

_LATE_S = 0.25
_BEHIND_AFTER_S = 1.0  # of nothing but late work. A burst clears sooner.


class Analysts:
    """They take whichever work is due first, so what can wait fills the gaps between updates."""

    def __init__(self, n_threads: int) -> None:
        self._queue: PriorityQueue[tuple[float, int, Callable[[], Any], Future[Any]]]
        self._queue, self._order = PriorityQueue(), count()
        self._last_on_time = time.monotonic()
        for _ in range(n_threads):
            threading.Thread(target=self._work, daemon=True).start()

    @property
    def is_behind(self) -> bool:
        return not self._queue.empty() and time.monotonic() - self._last_on_time > _BEHIND_AFTER_S

    def run(self, work: Callable[[], Result], due: float) -> asyncio.Future[Result]:
        """`due` is on the clock of `time.monotonic`."""
        if self._queue.empty():
            self._last_on_time = time.monotonic()
        future: Future[Result] = Future()
        self._queue.put((due, next(self._order), work, future))
        return asyncio.wrap_future(future)

    def _work(self) -> None:
        while True:
            self._do_next()  # a call of its own, so that an idle thread holds on to no sound

    def _do_next(self) -> None:
        due, _, work, future = self._queue.get()
        if (now := time.monotonic()) - due < _LATE_S:
            self._last_on_time = now
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(work())
            except Exception as error:
                future.set_exception(error)
