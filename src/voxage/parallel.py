"""Mapping work over the cores."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import ExitStack
from itertools import chain, islice
from typing import TypeVar

from threadpoolctl import threadpool_limits

Item = TypeVar("Item")
Result = TypeVar("Result")

_QUEUED_PER_CORE = 4
_this_thread = threading.local()


def n_cores() -> int:
    """The cores that this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def map_over_cores(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Yield `work(item)` in the items' order, from one thread a core.

    Only a few items are taken ahead, so memory does not grow with their number. A call made
    from inside `work` runs in place, so that cores are never oversubscribed, and stops at its
    next item once the outer results are no longer wanted.
    """
    if (abandoned := getattr(_this_thread, "abandoned", None)) is not None:
        for item in items:
            if abandoned.is_set():
                raise CancelledError
            yield work(item)
        return
    items = iter(items)
    first_two = list(islice(items, 2))
    if len(first_two) < 2:
        yield from map(work, first_two)
    else:
        yield from _map_on_threads(work, chain(first_two, items))


def _map_on_threads(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    abandoned = threading.Event()
    pool = ThreadPoolExecutor(
        n_cores(), initializer=setattr, initargs=(_this_thread, "abandoned", abandoned)
    )
    pending: deque[Future[Result]] = deque()
    try:
        with _one_blas_thread:
            for item in items:
                pending.append(pool.submit(work, item))
                if len(pending) >= _QUEUED_PER_CORE * n_cores():
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
    finally:
        abandoned.set()
        pool.shutdown(wait=False, cancel_futures=True)


class _OneBlasThread:
    """The limit is the whole process's, so the first map to start sets it and the last lifts it."""

    def __init__(self) -> None:
        self._lock, self._n_maps, self._limits = threading.RLock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            self._n_maps += 1
            if self._n_maps == 1:
                self._limits.enter_context(threadpool_limits(1, user_api="blas"))

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._n_maps -= 1
            if self._n_maps == 0:
                self._limits.close()


_one_blas_thread = _OneBlasThread()
