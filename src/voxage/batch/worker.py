"""A worker of a batch: it is sent a job, and then a few clips at a time."""

import os
import time
from typing import NamedTuple, cast

from voxage.batch.jobs import Job
from voxage.batch.process import answer_requests, ask_parent, exit_after
from voxage.core.arrays import Floats
from voxage.core.errors import VoxageError
from voxage.core.parallel import CORES_VARIABLE
from voxage.core.watchdog import timed_by
from voxage.corpus.clips import Clip
from voxage.features.onnx_session import OnnxNetwork

_IDLE_S = 60
_RESTART_S = 0.1  # at most this often, since a heartbeat comes with every block
_PARENT = os.getppid()


class Assignment(NamedTuple):
    job: Job
    on_gpu: dict[str, bool]  # the encoders that the parent runs, and whether each has state


class _ParentsNetwork(OnnxNetwork):
    def __init__(self, name: str, has_state: bool) -> None:
        self._name, self.has_state = name, has_state

    def __call__(self, features: Floats) -> Floats:
        return cast(Floats, ask_parent(self._name, features))


def main() -> None:
    job: Job | None = None

    def reply_to(request: Assignment | tuple[list[Clip], float, int]) -> object:
        nonlocal job
        if isinstance(request, Assignment):
            job = request.job
            for name, has_state in request.on_gpu.items():
                encoder = job.estimator.classifier.extractor.encoders[name]
                encoder.run_by(_ParentsNetwork(name, has_state))
            return None
        assert job
        clips, timeout_s, n_cores = request
        os.environ[CORES_VARIABLE] = str(n_cores)
        return [_work(job, clip, timeout_s) for clip in clips]

    answer_requests(reply_to, _IDLE_S)


def _work(job: Job, clip: Clip, timeout_s: float) -> object:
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
