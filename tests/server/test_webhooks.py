"""Webhooks to a receiver on loopback, verified with the specification's own library."""

import asyncio
import base64
import json
import signal
import socket
import threading
import time
from datetime import datetime
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import numpy as np
import psutil
import pytest
import standardwebhooks

from tests.server.serving import (
    HE,
    PATIENCE_S,
    SHE,
    Server,
    eventually,
    manual_block,
    pcm,
    pieces,
    read_to_end,
)
from voxage import UsageError
from voxage.server.metrics import Metrics
from voxage.server.settings import Webhook
from voxage.server.webhooks import DeliveryLimits, WebhookSender

SECRET, OLD_SECRET = (f"whsec_{base64.b64encode(x * 32).decode()}" for x in (b"n", b"o"))
PATH = "/hook?key=url-secret"
QUICK = DeliveryLimits(retry_delays_s=(0.01, 0.01))


class Post(NamedTuple):
    path: str
    headers: dict
    body: bytes
    at: float

    def verified(self, secret=SECRET):
        return standardwebhooks.Webhook(secret).verify(self.body, self.headers)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.posts.append(Post(self.path, dict(self.headers), body, time.time()))
        self.server.is_awake.wait(PATIENCE_S)
        status, headers = self.server.answer(json.loads(body))
        self.send_response(status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        http.posts, http.is_awake, http.answer = [], threading.Event(), lambda _: (204, {})
        http.url, http.handle_error = f"http://127.0.0.1:{http.server_port}{PATH}", lambda *_: None
        http.is_awake.set()
        threading.Thread(target=http.serve_forever, args=[0.01]).start()
        yield http
        http.is_awake.set()
        http.shutdown()


def is_idle(value):
    return not value("pending_webhooks")


def deliver(url, events, limits=QUICK, is_done=is_idle, data=None):
    """Send events such as `a1`, of call `a`, and close once `is_done`. Gives the metrics."""
    metrics = Metrics()

    def value(name, **labels):
        return metrics.registry.get_sample_value(f"voxage_{name}", labels) or 0

    async def main():
        sender = WebhookSender(Webhook.parse(url, SECRET), metrics, limits)
        for event in events:
            sender.send(event[0], event, data or {})
        async with asyncio.timeout(PATIENCE_S):
            while not is_done(value):
                await asyncio.sleep(0.005)
            await sender.close()

    asyncio.run(main())
    outcomes = ("delivered", "failed", "dropped", "stopped")
    return {x: n for x in outcomes if (n := value("webhooks_total", outcome=x))}


def types(receiver):
    return [post.verified()["type"] for post in receiver.posts]


def test_a_call_is_told_in_order_though_the_receiver_hangs_and_the_server_stops(receiver, tmp_path):
    receiver.is_awake.clear()
    variables = {"VOXAGE_WEBHOOK_URL": receiver.url}
    variables["VOXAGE_WEBHOOK_SECRET"] = f"{SECRET} {OLD_SECRET}"
    with Server(tmp_path, **variables) as server:
        with server.stream() as unnamed:
            unnamed.send("end")
            read_to_end(unnamed)
        with server.stream("sample_rate=8000&call_id=CA1&confidence=0.7") as call:
            for second in pieces(pcm(np.r_[HE[:48000], np.zeros(4000), SHE]), 24000)[:-1]:
                call.send(second)
                call.recv(PATIENCE_S)
            call.send("end")
            assert read_to_end(call)[1] == 1000
        state = server.final_state("CA1")
        eventually(lambda: receiver.posts)
        assert len(receiver.posts) == 1 and server.metric("voxage_pending_webhooks") >= 4
        shown = " ".join(psutil.Process(server.process.pid).cmdline())
        server.process.send_signal(signal.SIGTERM)
        eventually(lambda: server.stranger.get("/healthz").status_code == 503)
        receiver.is_awake.set()
        assert server.process.wait(PATIENCE_S) == 0
        assert not any(x in server.log + shown for x in (SECRET[6:], "url-secret", "warning"))
    first, *middle, last = events = [post.verified() for post in receiver.posts]
    assert events == [post.verified(OLD_SECRET) for post in receiver.posts]
    told = [(x["type"], x["data"]["record"]["gender"]) for x in (first, middle[-1])]
    assert told == [("call.confident", "male"), ("call.confident", "female")]
    assert "call.voice_changed" in [each["type"] for each in middle]
    assert (last["type"], last["data"]) == ("call.ended", state | {"record": state["records"][0]})
    times = [datetime.fromisoformat(each["timestamp"]).timestamp() for each in events]
    assert times == sorted(times) and times[0] <= receiver.posts[0].at
    assert len({post.headers["webhook-id"] for post in receiver.posts}) == len(events)
    assert {post.path for post in receiver.posts} == {PATH}


def test_the_manuals_receiver_takes_only_what_was_signed(receiver, monkeypatch, capsys):
    monkeypatch.setenv("VOXAGE_WEBHOOK_SECRET", SECRET)
    exec(manual_block("python", "webhooks"), names := {})
    shown = json.loads(manual_block("json", "webhooks"))
    deliver(receiver.url, [shown["type"]], data=shown["data"])
    [post] = receiver.posts
    names["on_post"](post.body, post.headers)
    assert capsys.readouterr().out == "CA7f3e female\n"
    with pytest.raises(standardwebhooks.WebhookVerificationError):
        names["on_post"](post.body.replace(b"female", b"male"), post.headers)


def test_a_retry_keeps_its_id_and_its_place_and_holds_up_no_other_call(receiver):
    receiver.answer = lambda event: (
        500 if event["type"] == "a1" and not {"a1", "b2"} <= {*types(receiver)[:-1]} else 200,
        {},
    )
    limits = DeliveryLimits(retry_delays_s=[0.02] * 1000)
    assert deliver(receiver.url, ["a1", "a2", "b1", "b2"], limits) == {"delivered": 4}
    assert types(receiver)[-2:] == ["a1", "a2"] and types(receiver).count("a1") > 1
    assert len({(post.headers["webhook-id"], post.body) for post in receiver.posts}) == 4


def test_a_redirect_is_not_followed_and_retries_end(receiver, caplog):
    receiver.answer = lambda _: (307, {"Location": "/elsewhere", "Retry-After": "soon"})
    assert deliver(receiver.url, ["a1", "a2"]) == {"failed": 2}
    assert types(receiver) == ["a1"] * 3 + ["a2"] * 3
    assert {post.path for post in receiver.posts} == {PATH}
    assert caplog.messages == ["webhooks: an event was given up: the receiver answered 307."]


def test_a_dead_receiver_is_logged_without_its_url(caplog):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert deliver(f"http://127.0.0.1:{closed.getsockname()[1]}{PATH}", ["a1"]) == {"failed": 1}
    assert "gave no answer" in caplog.text and "url-secret" not in caplog.text


@pytest.mark.parametrize("wait", ["3600", formatdate(4e9, usegmt=True)], ids=["seconds", "date"])
def test_retry_after_is_obeyed_until_the_event_expires(receiver, wait):
    receiver.answer = lambda _: (429, {"Retry-After": wait})
    assert deliver(receiver.url, ["a1"], QUICK._replace(lifetime_s=0.5)) == {"failed": 1}
    assert len(receiver.posts) == 1


def test_an_attempt_that_hangs_is_repeated(receiver):
    receiver.is_awake.clear()
    assert deliver(receiver.url, ["a1"], QUICK._replace(attempt_s=0.2)) == {"failed": 1}
    assert eventually(lambda: len(receiver.posts) > 1)


def test_gone_turns_webhooks_off(receiver):
    receiver.answer = lambda _: (410, {})
    assert deliver(receiver.url, ["a1", "a2"]) == {"failed": 2}
    assert types(receiver) == ["a1"]


def test_memory_and_shutdown_are_bounded_and_every_loss_is_counted(receiver, caplog):
    receiver.is_awake.clear()
    size = len('{"type": "a1", "timestamp": "2030-01-01T00:00:00.000Z", "data": {}}')
    limits = DeliveryLimits(queued_bytes=10 * size, shutdown_s=0.05)
    outcomes = deliver(receiver.url, ["a1"] * 100, limits, lambda _: receiver.posts)
    assert outcomes == {"dropped": 90, "stopped": 10}
    assert "10 events were still pending" in caplog.text


def test_shutdown_does_not_wait_for_the_time_of_a_retry(receiver):
    receiver.answer = lambda _: (503 if len(receiver.posts) == 1 else 200, {})
    limits = DeliveryLimits(retry_delays_s=[200])
    outcomes = deliver(receiver.url, ["a1"], limits, lambda value: value("webhook_retries_total"))
    assert outcomes == {"delivered": 1}


@pytest.mark.parametrize(
    ("url", "secret"),
    [(x, SECRET) for x in ("", "app/hook", "ftp://a/", "https://u:hunter2@a/", "http://a:x/")]
    + [("https://a/", x) for x in ("", "whsec_hunter2", "hunter2!" * 6, f"{SECRET} hunter2é")],
)
def test_a_wrong_address_or_secret_is_refused_and_not_quoted(url, secret):
    with pytest.raises(UsageError, match="--webhook-url") as refused:
        Webhook.parse(url, secret)
    assert "hunter2" not in str(refused.value)
