"""Worker processes, each of which does one clip at a time and may die doing it.

`concurrent.futures` cannot do this: one death fails every pending clip, and nothing ends a hang.
"""

import atexit
import os
import time
from collections.abc import Callable
from typing import Self, cast

from voxage.batch.jobs import Job, Result
from voxage.batch.process import DEATH, TIMED_OUT, WorkerProcess
from voxage.batch.worker import Assignment
from voxage.core.arrays import Floats
from voxage.core.errors import VoxageError
from voxage.core.parallel import n_cores
from voxage.core.watchdog import describe_stall
from voxage.corpus.clips import Clip

_MOST_STARTED_EARLY = 8


class _ClipWorker(WorkerProcess):
    def __init__(self) -> None:
        super().__init__("voxage.batch.worker")
        self._job_key: object = None

    def send_job(self, job: Job) -> None:
        if job.key != self._job_key:
            self._job_key = None
            encoders = job.estimator.classifier.extractor.encoders
            on_gpu = {k: x.open().has_state for k, x in encoders.items() if x.device != "cpu"}
            self.ask(Assignment(job, on_gpu))
            self._job_key = job.key


# Kept for the next batch, which then starts at once. Each ends itself after a minute unused.
_idle: list[_ClipWorker] = []


class WorkerPool:
    """The workers of one batch. Threads share it, and each takes a worker for a few clips."""

    def __init__(self, job: Job, timeout_s: float, cores_each: int = 1) -> None:
        self._job, self._timeout_s, self._cores_each = job, timeout_s, cores_each
        self._busy: set[_ClipWorker] = set()
        self._is_closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._is_closed = True
        for worker in list(self._busy):
            worker.process.kill()

    def run(self, clip: Clip) -> Result:
        """A death may be no fault of the file's, so a fresh worker tries once more."""
        replies = self._attempt(_take_worker, [clip]) or self._attempt(_ClipWorker, [clip])
        return self._result(clip, replies[0] if replies else "it crashed the decoder.")

    def run_all(self, clips: list[Clip]) -> list[Result]:
        """In one worker. If it dies, each clip is run by itself, to find the one at fault."""
        if len(clips) > 1 and (replies := self._attempt(_take_worker, clips)):
            return list(map(self._result, clips, replies))
        return list(map(self.run, clips))

    def _result(self, clip: Clip, reply: object) -> Result:
        if isinstance(reply, VoxageError):
            raise reply
        if isinstance(reply, Result):
            return reply
        return self._job.unreadable(clip, str(reply))

    def _attempt(self, take: Callable[[], _ClipWorker], clips: list[Clip]) -> list[object]:
        """A reply for each clip, a sentence if a lone one hung, or nothing if the worker died."""
        if self._is_closed:
            return []
        self._busy.add(worker := take())
        started = None
        try:
            worker.send_job(self._job)
            started = time.monotonic()
            replies = worker.ask((clips, self._timeout_s, self._cores_each), self._encode)
        except DEATH:
            worker.stop()
            has_hung = started and time.monotonic() - started >= self._timeout_s
            if has_hung and worker.process.returncode == TIMED_OUT and len(clips) == 1:
                return [describe_stall(self._timeout_s)]
            return []
        finally:
            self._busy.discard(worker)
        _idle.append(worker)
        return cast(list[object], replies)

    def _encode(self, name: str, features: Floats) -> Floats:
        """Only this process opens a GPU, so that the clips of all workers share its batches."""
        return self._job.estimator.classifier.extractor.encoders[name].open()(features)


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
