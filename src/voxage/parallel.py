"""Mapping work over the cores."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import ContextDecorator, ExitStack
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import TypeVar

from threadpoolctl import ThreadpoolController

from voxage.errors import UsageError

Item = TypeVar("Item")
Result = TypeVar("Result")

CORES_VARIABLE = "VOXAGE_CORES"

_QUEUED_PER_CORE = 4
_this_thread = threading.local()


def n_cores() -> int:
    """What `VOXAGE_CORES` says, or else the cores that this process may use."""
    if chosen := os.environ.get(CORES_VARIABLE):
        if not chosen.isdecimal() or int(chosen) < 1:
            raise UsageError(f"{CORES_VARIABLE} must be a whole number from 1 up, not {chosen!r}.")
        return int(chosen)
    n_allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    try:  # a container sees all of its host's cores, but has a quota
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return min(n_allowed or 1, -(-int(quota) // int(period)))
    except (OSError, ValueError):
        return n_allowed or 1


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
    abandoned, n_threads = threading.Event(), n_cores()
    pool = ThreadPoolExecutor(
        n_threads, initializer=setattr, initargs=(_this_thread, "abandoned", abandoned)
    )
    pending: deque[Future[Result]] = deque()
    try:
        with one_blas_thread:
            for item in items:
                pending.append(pool.submit(work, item))
                if len(pending) >= _QUEUED_PER_CORE * n_threads:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
    finally:
        abandoned.set()
        pool.shutdown(wait=False, cancel_futures=True)


class _OneBlasThread(ContextDecorator):
    """It keeps threads from fighting for cores, and results from depending on their number.

    The limit is the whole process's, so the first to enter sets it and the last lifts it.
    """

    def __init__(self) -> None:
        self._lock, self._n_inside, self._limits = threading.RLock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            self._n_inside += 1
            if self._n_inside == 1:
                self._limits.enter_context(_blas(len(sys.modules)).limit(limits=1))

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._n_inside -= 1
            if self._n_inside == 0:
                self._limits.close()


@lru_cache(1)
def _blas(n_modules: int) -> ThreadpoolController:
    """Finding the libraries is slow, and only an import can add one."""
    return ThreadpoolController().select(user_api="blas")


one_blas_thread = _OneBlasThread()
