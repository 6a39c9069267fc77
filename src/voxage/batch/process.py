"""A child process that answers each pickle on its input with one on its output: both its ends."""

import faulthandler
import gc
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import suppress
from functools import cache
from typing import Any, BinaryIO, NamedTuple, NoReturn

from voxage.core.parallel import ONE_THREAD

DEATH = (OSError, EOFError, pickle.UnpicklingError)  # what one end sees when the other has gone
TIMED_OUT = 1 if sys.platform == "win32" else -signal.SIGALRM  # the status after `exit_after`
# Else glibc gives each clip's arrays back to the system, and the next clip faults them in again.
_KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(1 << 25), "MALLOC_TRIM_THRESHOLD_": str(1 << 26)}

# A thread that a failed request left behind must not ask between two requests.
_asking, _is_answering = threading.Lock(), threading.Event()


class _Question(NamedTuple):
    arguments: tuple[object, ...]


class WorkerProcess:
    """Runs a module's `main`, which calls `answer_requests`."""

    def __init__(self, module: str) -> None:
        module_path = {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {module} import main; main()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=_KEEP_MEMORY | os.environ | ONE_THREAD | module_path,
            start_new_session=True,  # Ctrl-C is for the parent, whose end is also the worker's
        )

    def ask(self, request: object, answer: Callable[..., object] | None = None) -> object:
        """`answer` is called with whatever the process gives to `ask_parent` meanwhile."""
        while isinstance(reply := self._exchange(request), _Question):
            assert answer
            try:
                request = answer(*reply.arguments)
            except Exception as error:  # which might not survive pickling
                request = RuntimeError(str(error))
        return reply

    def _exchange(self, request: object) -> object:
        assert self.process.stdin and self.process.stdout
        pickle.dump(request, self.process.stdin, pickle.HIGHEST_PROTOCOL)
        self.process.stdin.flush()
        return pickle.load(self.process.stdout)

    def stop(self) -> None:
        self.process.kill()
        with suppress(OSError), self.process:  # closes its pipes, and waits
            pass


def answer_requests(reply_to: Callable[[Any], object], idle_s: float | None) -> NoReturn:
    """Until the parent has gone, or has asked nothing for `idle_s`."""
    _replies()
    if sys.platform != "win32":  # the alarm must end this process, whatever its parent set up
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])
    gc.freeze()  # or each full collection walks every module
    with suppress(*DEATH):
        exit_after(idle_s)
        while True:  # with no variable for the request, so an idle process holds on to no audio
            reply = _answer(reply_to, pickle.load(sys.stdin.buffer))
            exit_after(idle_s)
            _send(reply)
    os._exit(0)  # at once: from Python 3.13, dropping an unsent reply prints an error


def _answer(reply_to: Callable[[Any], object], request: object) -> object:
    _is_answering.set()
    reply = reply_to(request)
    with _asking:
        _is_answering.clear()
    return reply


def ask_parent(*arguments: object) -> object:
    """From any thread, while a request is being answered."""
    with _asking:
        if not _is_answering.is_set():
            raise CancelledError
        _send(_Question(arguments))
        answer = pickle.load(sys.stdin.buffer)
    if isinstance(answer, RuntimeError):
        raise answer
    return answer


def _send(message: object) -> None:
    _replies().write(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))
    _replies().flush()


@cache
def _replies() -> BinaryIO:
    """Standard output, taken over so that what a library prints cannot pass for a reply."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(_nowhere(), 1)
    return replies


def exit_after(seconds: float | None) -> None:
    """Set or clear this process's one timer. It does not need the lock that a decoder may hold."""
    if sys.platform != "win32":
        signal.setitimer(signal.ITIMER_REAL, seconds or 0)
    elif seconds:  # it starts a thread each time, which slows short clips by 7%
        faulthandler.dump_traceback_later(seconds, exit=True, file=_nowhere())
    else:
        faulthandler.cancel_dump_traceback_later()


@cache
def _nowhere() -> int:
    return os.open(os.devnull, os.O_WRONLY)
