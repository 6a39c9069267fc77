"""This module is also the worker: its `main` runs in the child."""

import threading
import time
from pathlib import Path

from voxage.batch.process import WorkerProcess, answer_requests, ask_parent


def main():
    def ask_late(folder):
        while not (folder / "replied").exists():
            time.sleep(0.01)
        try:
            ask_parent(0)
        finally:
            (folder / "ended").touch()

    def reply_to(request):
        if isinstance(request, Path):
            return threading.Thread(target=ask_late, args=[request]).start()
        try:
            return ask_parent(request) + ask_parent(1)
        except RuntimeError as error:
            return str(error)

    answer_requests(reply_to, idle_s=30)


def test_a_worker_can_ask_its_parent_only_while_it_answers_a_request(tmp_path):
    worker = WorkerProcess(__name__)
    try:
        assert worker.ask(4, lambda x: 8 // x) == 10
        assert "by zero" in worker.ask(0, lambda x: 8 // x)
        # As the thread of a window does, when another window of its file has failed.
        worker.ask(tmp_path)
        (tmp_path / "replied").touch()
        deadline = time.monotonic() + 10
        while not (tmp_path / "ended").exists():
            assert time.monotonic() < deadline
            time.sleep(0.01)
        assert worker.ask(2, lambda x: 8 // x) == 12
    finally:
        worker.stop()
