"""A worker of a batch: it is sent a job, and then one clip at a time."""

import os
import time

from voxage.batch.jobs import Job
from voxage.batch.process import answer_requests, exit_after
from voxage.core.errors import VoxageError
from voxage.core.parallel import CORES_VARIABLE
from voxage.core.watchdog import timed_by
from voxage.corpus.clips import Clip

_IDLE_S = 60
_RESTART_S = 0.1  # at most this often, since a heartbeat comes with every block
_PARENT = os.getppid()


def main() -> None:
    job: Job | None = None

    def reply_to(request: Job | tuple[Clip, float, int]) -> object:
        nonlocal job
        if isinstance(request, Job):
            job = request
            return None
        assert job
        return _work(job, *request)

    answer_requests(reply_to, _IDLE_S)


def _work(job: Job, clip: Clip, timeout_s: float, n_cores: int) -> object:
    os.environ[CORES_VARIABLE] = str(n_cores)
    try:
        exit_after(_IDLE_S + timeout_s)
        job.estimator.classifier.extractor.open()
        with timed_by(_ExitTimer(timeout_s)):
            return job(clip)
    except VoxageError as error:
        return error
    except Exception as error:  # such as MemoryError. The other files still deserve their records.
        return f"it could not be analysed ({type(error).__name__}: {error})."


class _ExitTimer:
    """Analysis gets longer than the wait for audio does, but not for ever."""

    def __init__(self, timeout_s: float) -> None:
        self._timeout_s, self._next_restart_s = timeout_s, 0.0

    def restart(self) -> None:
        if os.getppid() != _PARENT:
            os._exit(0)
        if (now_s := time.monotonic()) >= self._next_restart_s:
            self._next_restart_s = now_s + _RESTART_S
            exit_after(self._timeout_s + _RESTART_S)

    def pause(self) -> None:
        self._next_restart_s = 0.0
        exit_after(self._timeout_s + _IDLE_S)
