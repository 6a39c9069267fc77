"""Mapping work over the cores."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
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
    from inside `work` runs in place, so that cores are never oversubscribed.
    """
    items = iter(items)
    first_two = list(islice(items, 2))
    items = chain(first_two, items)
    if len(first_two) < 2 or getattr(_this_thread, "is_worker", False):
        yield from map(work, items)
        return

    pool = ThreadPoolExecutor(n_cores(), initializer=_mark_worker)
    pending: deque[Future[Result]] = deque()
    try:
        with threadpool_limits(1, user_api="blas"):
            for item in items:
                pending.append(pool.submit(work, item))
                if len(pending) >= _QUEUED_PER_CORE * n_cores():
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def _mark_worker() -> None:
    _this_thread.is_worker = True
