"""The workers that wait for a batch. This imports little, so that they can start first."""

import atexit
import os

from voxage.batch.process import WorkerProcess
from voxage.core.parallel import n_cores

_MOST_STARTED_EARLY = 8


class ClipWorker(WorkerProcess):
    def __init__(self) -> None:
        super().__init__("voxage.batch.worker")
        self.job_key: object = None  # of the job that it holds


# Kept for the next batch, which then starts at once. Each ends itself after a minute unused.
_idle: list[ClipWorker] = []


def start_workers() -> None:
    """Let workers import what they need while this process still lists the clips."""
    _idle.extend(ClipWorker() for _ in range(min(n_cores(), _MOST_STARTED_EARLY) - len(_idle)))


def take_worker() -> ClipWorker:
    try:
        return _idle.pop()
    except IndexError:
        return ClipWorker()


def put_back(worker: ClipWorker) -> None:
    _idle.append(worker)


@atexit.register
def _stop_idle_workers() -> None:
    while _idle:
        _idle.pop().stop()


if hasattr(os, "register_at_fork"):  # two processes must never share a worker's pipes
    os.register_at_fork(after_in_child=_idle.clear)
