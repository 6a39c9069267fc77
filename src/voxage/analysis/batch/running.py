"""Choosing where each item is worked on."""

import io
import math
import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

from voxage.analysis.batch.workers import Crew
from voxage.analysis.items import Item
from voxage.analysis.jobs import Job, Result
from voxage.errors import UsageError
from voxage.parallel import map_over_cores, n_cores

DEFAULT_TIMEOUT_S = 60.0

_LONGEST_TIMER_S = 1e6
# These mean something else in another process.
_OWN_FILES = ("/dev/fd/", "/dev/stdin", "/proc/self/")


def run_batch(
    job: Job, items: Iterable[Item], *, timeout_s: float = DEFAULT_TIMEOUT_S, ray: str | None = None
) -> Iterator[Result]:
    """Each item's result, in order. Only a few items are taken ahead.

    Files are decoded in worker processes, so one that crashes the decoder, or gives it no sound
    for `timeout_s`, costs only its own record. A lone item is worked on here, which starts faster.
    """
    if not 0 < timeout_s < math.inf:
        raise UsageError(f"the timeout must be a number of seconds above 0, not {timeout_s!r}.")
    items, timeout_s = map(_anchored, items), min(timeout_s, _LONGEST_TIMER_S)
    if ray is None:
        return _run_here(job, items, timeout_s)
    from voxage.analysis.batch.cluster import run_on_ray  # Ray is an extra

    return run_on_ray(job, items, timeout_s, ray, _can_travel)


def _run_here(job: Job, items: Iterator[Item], timeout_s: float) -> Iterator[Result]:
    first = list(islice(items, max(n_cores(), 2)))
    if len(first) < 2:
        yield from map(job, first)
        return
    with Crew(job, timeout_s, cores_each=max(n_cores() // len(first), 1)) as crew:
        yield from map_over_cores(
            lambda item: crew.run(item) if _can_travel(item) else job(item), chain(first, items)
        )


def _can_travel(item: Item) -> bool:
    """Arrays need no decoder, and open files cannot be sent."""
    if isinstance(item.source, str | os.PathLike):
        return not item.error and not os.fspath(item.source).startswith(_OWN_FILES)
    return isinstance(item.source, bytes | io.BytesIO)


def _anchored(item: Item) -> Item:
    """Workers have their own working folder."""
    if isinstance(item.source, str | os.PathLike) and item.source and not item.is_remote:
        return replace(item, source=str(Path(item.source).absolute()))
    return item
