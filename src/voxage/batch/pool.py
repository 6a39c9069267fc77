"""Worker processes, each of which does one clip at a time and may die doing it.

`concurrent.futures` cannot do this: one death fails every pending clip, and nothing ends a hang.
"""

import math
import time
from collections.abc import Callable
from typing import Self, cast

from voxage.batch.idle import ClipWorker, put_back, take_worker
from voxage.batch.jobs import Job, Result
from voxage.batch.process import DEATH, TIMED_OUT
from voxage.batch.worker import Assignment
from voxage.core.arrays import Floats
from voxage.core.errors import VoxageError
from voxage.core.watchdog import describe_stall
from voxage.corpus.clips import Clip


class WorkerPool:
    """The workers of one batch. Threads share it, and each takes a worker for a few clips."""

    def __init__(self, job: Job, timeout_s: float, cores_each: int = 1) -> None:
        self._job, self._timeout_s, self._cores_each = job, timeout_s, cores_each
        self._busy: set[ClipWorker] = set()
        self._is_closed = False
        self.seconds_a_clip = math.inf  # in the latest reply

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._is_closed = True
        for worker in list(self._busy):
            worker.process.kill()

    def run(self, clip: Clip) -> Result:
        """A death may be no fault of the file's, so a fresh worker tries once more."""
        replies = self._attempt(take_worker, [clip]) or self._attempt(ClipWorker, [clip])
        return self._result(clip, replies[0] if replies else "it crashed the decoder.")

    def run_all(self, clips: list[Clip]) -> list[Result]:
        """In one worker. If it dies, each clip is run by itself, to find the one at fault."""
        if len(clips) > 1 and (replies := self._attempt(take_worker, clips)):
            return list(map(self._result, clips, replies))
        return list(map(self.run, clips))

    def _result(self, clip: Clip, reply: object) -> Result:
        if isinstance(reply, VoxageError):
            raise reply
        if isinstance(reply, Result):
            return reply
        return self._job.unreadable(clip, str(reply))

    def _attempt(self, take: Callable[[], ClipWorker], clips: list[Clip]) -> list[object]:
        """A reply for each clip, a sentence if a lone one hung, or nothing if the worker died."""
        if self._is_closed:
            return []
        self._busy.add(worker := take())
        started = None
        try:
            self._send_job(worker)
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
        put_back(worker)
        self.seconds_a_clip = max(time.monotonic() - started, 1e-4) / len(clips)
        return cast(list[object], replies)

    def _send_job(self, worker: ClipWorker) -> None:
        if worker.job_key != self._job.key:
            encoders = self._job.estimator.classifier.extractor.encoders
            on_gpu = {k: x.open().has_state for k, x in encoders.items() if x.device != "cpu"}
            worker.job_key = None
            worker.ask(Assignment(self._job, on_gpu), self._encode)
            worker.job_key = self._job.key

    def _encode(self, name: str, features: Floats) -> Floats:
        """Only this process opens a GPU, so that the clips of all workers share its batches."""
        return self._job.estimator.classifier.extractor.encoders[name].open()(features)
