"""Calls are analysed in other processes, which may die and must not keep audio or outlive us."""

import time
from contextlib import ExitStack

import psutil
import pytest

from tests.server.serving import HE, PATIENCE_S, Server, eventually, pcm, pieces, read_to_end
from voxage import UsageError
from voxage.api.serving import AsyncModel, StreamHost, StreamState, hosted_stream


def test_a_hosted_stream_gives_what_a_local_one_gives_until_it_is_closed(model):
    served = AsyncModel(model)
    host = served.stream_host()
    local, hosted = served.stream(8000, voices=1), hosted_stream(host, 8000, voices=1)
    for piece in pieces(pcm(HE), 8000):
        local.feed(piece)
        assert hosted.feed(piece) == StreamState.of(local)
    assert hosted.finish().talker == local.finish()
    hosted.close()
    assert hosted.feed(bytes(16000)).talker == local.finish()
    with pytest.raises(ChildProcessError):  # the host no longer has it
        host.ask((0, None, "feed", b""))


def test_errors_come_back_as_themselves(model):
    host = AsyncModel(model).stream_host()
    with pytest.raises(UsageError, match="prior"):
        hosted_stream(host, 8000, prior="nobody")
    with pytest.raises(UsageError, match="NaN"):
        hosted_stream(host, 8000, encoding="f32le").feed(b"\xff" * 400)


def hang(diariser):
    time.sleep(PATIENCE_S)


def test_a_host_that_hangs_is_replaced_and_one_that_is_idle_is_not(model):
    host = StreamHost(AsyncModel(model).stream_host().diariser, timeout_s=2)
    with pytest.raises(ChildProcessError):
        host.ask((0, (hang, "python"), "feed", b""))
    stream = hosted_stream(host, 8000)
    stream.feed(pcm(HE[:8000]))
    time.sleep(2.2)
    assert stream.feed(pcm(HE[8000:16000])).talker.duration_s == 2


def test_a_dead_host_fails_only_its_own_calls_and_no_host_outlives_the_server(tmp_path):
    server = Server(tmp_path)
    parent = psutil.Process(server.process.pid)
    try:
        with ExitStack() as stack:
            calls = []
            for _ in range(2):
                calls.append(stack.enter_context(server.stream()))
                calls[-1].send(pcm(HE[:16000]))
                calls[-1].recv()
            first, _ = parent.children()
            first.kill()
            for call in calls:
                call.send("end")
            assert sorted(read_to_end(call)[1] for call in calls) == [1000, 1011]
        with server.stream() as one, server.stream() as other:
            for call in (one, other):
                call.send(pcm(HE[:16000]))
                call.recv()
        hosts = parent.children()
        assert len(hosts) == 2
    finally:
        server.process.kill()
        server.process.wait()
    assert eventually(lambda: all(has_ended(each) for each in hosts))


def test_a_call_is_finished_though_every_process_of_the_server_is_told_to_stop(tmp_path):
    with Server(tmp_path) as server, server.stream() as call:
        call.send(pcm(HE[:16000]))
        call.recv()
        parent = psutil.Process(server.process.pid)
        for each in (*parent.children(), parent):
            each.terminate()
        call.send(pcm(HE[16000:32000]))
        call.send("end")
        records, code = read_to_end(call)
        assert (records[-1]["duration_s"], code) == (4, 1000)
        assert server.process.wait(PATIENCE_S) == 0


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
