"""A batch on a Ray cluster. Ray places the tasks, and repeats those whose worker or node dies."""

import logging
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from voxage.batch.groups import bytes_held, grouped
from voxage.batch.jobs import Job, Result
from voxage.batch.pool import WorkerPool
from voxage.core.errors import UsageError, VoxageError
from voxage.corpus.clips import Clip

try:
    import ray
except ImportError:
    raise UsageError('running on Ray needs its extra. In a clone: pip install ".[ray]"') from None

# A task is worth sending when it holds this many clips or bytes.
_TASK_CLIPS, _TASK_BYTES = 32, 8 << 20
_TASKS_AHEAD_PER_CPU = 4
_RETRIES = 10


def run_on_ray(
    job: Job,
    clips: Iterable[Clip],
    timeout_s: float,
    address: str,
    can_travel: Callable[[Clip], bool],
    here: Callable[[Clip], Result],
) -> Iterator[Result]:
    """Results in order. Every node needs this voxage, and must see the files at the same paths."""
    pending: deque[tuple[list[Clip], Any]] = deque()

    def finish_oldest() -> Iterator[Result]:
        group, task = pending.popleft()
        try:
            results = iter(ray.get(task))
        except ray.exceptions.RayError as error:
            cause = getattr(error, "cause", None) or error
            raise UsageError(f"the Ray cluster could not do the work: {cause}") from error
        return (next(results) if can_travel(clip) else here(clip) for clip in group)

    with _connected(address):
        shared, remote = ray.put(job), ray.remote(num_cpus=1, max_retries=_RETRIES)(_run_task)
        try:
            for group in grouped(clips, lambda _: _TASK_CLIPS, _TASK_BYTES, _size):
                task = remote.remote(shared, list(filter(can_travel, group)), timeout_s)
                pending.append((group, task))
                # Asked each time, because a cluster grows while there are tasks waiting.
                n_cpus = max(ray.cluster_resources().get("CPU", 0), 1)
                while len(pending) >= _TASKS_AHEAD_PER_CPU * n_cpus:
                    yield from finish_oldest()
            while pending:
                yield from finish_oldest()
        finally:
            for _, task in pending:
                ray.cancel(task)


def _run_task(job: Job, clips: list[Clip], timeout_s: float) -> list[Result]:
    with WorkerPool(job, timeout_s) as pool:
        return [pool.run(clip) for clip in clips]


def _size(clip: Clip) -> int:
    if isinstance(clip.source, str):
        is_known = os.path.isfile(clip.source)  # noqa: PTH113 (it never raises)
        return os.path.getsize(clip.source) if is_known else _TASK_BYTES // 4  # noqa: PTH202
    return bytes_held(clip) or _TASK_BYTES


@contextmanager
def _connected(address: str) -> Iterator[None]:
    """A program that is connected already stays so."""
    if ray.is_initialized():
        yield
        return
    if address in ("", "local"):  # Ray would start a cluster, with its usage reports
        raise UsageError("give the address of a running Ray cluster, or `auto`.")
    try:
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (ConnectionError, ValueError, RuntimeError) as error:
        raise VoxageError(
            f"no Ray cluster could be joined at {address!r}. This machine must be one of its "
            f"nodes, as `ray start --address` makes it. Ray says: {error}"
        ) from None
    try:
        yield
    finally:
        ray.shutdown()
