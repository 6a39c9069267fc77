"""The worker's side: read a job or an item from standard input, and reply on standard output."""

import faulthandler
import os
import pickle
import sys
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

from voxage import progress
from voxage.analysis.items import Item
from voxage.analysis.jobs import Job
from voxage.errors import VoxageError
from voxage.parallel import CORES_VARIABLE

_IDLE_S = 60
_NOWHERE = os.open(os.devnull, os.O_WRONLY)
_PARENT = os.getppid()


def serve() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(_NOWHERE, 1)  # what a library prints must not be taken for a reply
    job = pickle.load(sys.stdin.buffer)
    reply: object = None
    while True:
        _exit_after(_IDLE_S)
        replies.write(pickle.dumps(reply, pickle.HIGHEST_PROTOCOL))
        replies.flush()
        request = pickle.load(sys.stdin.buffer)
        job, reply = (request, None) if isinstance(request, Job) else (job, _work(job, *request))


def _work(job: Job, item: Item, timeout_s: float, n_cores: int) -> object:
    os.environ[CORES_VARIABLE] = str(n_cores)
    try:
        _exit_after(_IDLE_S + timeout_s)
        job.estimator.classifier.extractor.open()
        _exit_after(timeout_s)
        with progress.shown_on(partial(_watch, timeout_s)):
            return job(item)
    except VoxageError as error:
        return error
    except Exception as error:  # such as MemoryError. The other files still deserve their records.
        return f"it could not be analysed ({type(error).__name__}: {error})."


def _watch(timeout_s: float, windows: Iterable[Any], *_: object) -> Iterator[Any]:
    """Each window earns more time, so a long file is never taken for a hang."""
    for window in windows:
        if os.getppid() != _PARENT:
            os._exit(0)
        _exit_after(timeout_s)
        yield window


def _exit_after(seconds: float) -> None:
    """With status 1. This timer runs in C, so it fires even if a decoder holds Python's lock."""
    faulthandler.dump_traceback_later(seconds, exit=True, file=_NOWHERE)


if __name__ == "__main__":
    try:
        serve()
    except (EOFError, BrokenPipeError, pickle.UnpicklingError):  # the parent has gone
        os._exit(0)  # at once: from Python 3.13, dropping an unsent reply prints an error
