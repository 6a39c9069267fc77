"""Worker processes, each of which does one clip at a time and may die doing it.

`concurrent.futures` cannot do this: one death fails every pending clip, and nothing ends a hang.
"""

import atexit
import os
import threading
import time
from contextlib import nullcontext
from typing import Self

from voxage.batch.jobs import Job, Result
from voxage.batch.process import DEATH, TIMED_OUT, WorkerProcess
from voxage.core.errors import VoxageError
from voxage.core.parallel import n_cores
from voxage.core.watchdog import describe_stall
from voxage.corpus.clips import Clip

_MOST_STARTED_EARLY = 8
_MOST_ON_GPU = 8  # each holds a CUDA context and the weights in the GPU's memory


class _ClipWorker(WorkerProcess):
    def __init__(self) -> None:
        super().__init__("voxage.batch.worker")
        self._job_key: object = None

    def send_job(self, job: Job) -> None:
        if job.key != self._job_key:
            self._job_key = None
            self.ask(job)
            self._job_key = job.key


# Kept for the next batch, which then starts at once. Each ends itself after a minute unused.
_idle: list[_ClipWorker] = []


class WorkerPool:
    """The workers of one batch. Threads share it, and each takes a worker for one clip."""

    def __init__(self, job: Job, timeout_s: float, cores_each: int = 1) -> None:
        self._job, self._timeout_s, self._cores_each = job, timeout_s, cores_each
        self._busy: set[_ClipWorker] = set()
        self._is_closed = False
        self._place = nullcontext() if job.device == "cpu" else threading.Semaphore(_MOST_ON_GPU)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._is_closed = True
        for worker in list(self._busy):
            worker.process.kill()

    def run(self, clip: Clip) -> Result:
        """A death may be no fault of the file's, so a fresh worker tries once more."""
        with self._place:
            reply = None if self._is_closed else self._attempt(_take_worker(), clip)
            if reply is None and not self._is_closed:
                reply = self._attempt(_ClipWorker(), clip)
        if isinstance(reply, VoxageError):
            raise reply
        if isinstance(reply, Result):
            return reply
        return self._job.unreadable(clip, str(reply or "it crashed the decoder."))

    def _attempt(self, worker: _ClipWorker, clip: Clip) -> object:
        """The worker's reply, a sentence if it hung, or None if it died."""
        self._busy.add(worker)
        started = None
        try:
            worker.send_job(self._job)
            started = time.monotonic()
            reply = worker.ask((clip, self._timeout_s, self._cores_each))
        except DEATH:
            worker.stop()
            has_hung = started and time.monotonic() - started >= self._timeout_s
            if has_hung and worker.process.returncode == TIMED_OUT:
                return describe_stall(self._timeout_s)
            return None
        finally:
            self._busy.discard(worker)
        _idle.append(worker)
        return reply


def start_workers() -> None:
    """Let workers import what they need while this process still lists the clips."""
    _idle.extend(_ClipWorker() for _ in range(min(n_cores(), _MOST_STARTED_EARLY) - len(_idle)))


def _take_worker() -> _ClipWorker:
    try:
        return _idle.pop()
    except IndexError:
        return _ClipWorker()


@atexit.register
def _stop_idle_workers() -> None:
    while _idle:
        _idle.pop().stop()


if hasattr(os, "register_at_fork"):  # two processes must never share a worker's pipes
    os.register_at_fork(after_in_child=_idle.clear)
