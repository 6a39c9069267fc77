import json
import socket
import sys
from contextlib import suppress
from uuid import uuid4

import pytest
from twilio.request_validator import RequestValidator
from typer.testing import CliRunner
from websockets.exceptions import InvalidStatus

from tests.server.serving import (
    HE,
    PUBLIC_URL,
    TOKEN,
    TWILIO_SECRET,
    TWILIO_URL,
    eventually,
    frame,
    g711,
    read_to_end,
    sign,
    twilio_media,
    twilio_start,
)
from voxage.cli.app import app

STREAM = "/v1/stream?sample_rate=8000"
RESULTS = ["/v1/calls", "/v1/calls/CA1", "/v1/events", "/v1/%63alls"]


def handshake(server, path, headers, **options):
    try:
        with server.websocket(path, headers, **options):
            return 101
    except InvalidStatus as refusal:
        return refusal.response.status_code


@pytest.mark.parametrize(
    ("options", "token", "advice"),
    [
        ("--host 0.0.0.0", "", "VOXAGE_TOKEN"),
        ("--host ::", "", "VOXAGE_TOKEN"),
        (f"--public-url {PUBLIC_URL}", "", "VOXAGE_TOKEN"),
        ("--audiosocket-port 0", "", "VOXAGE_TOKEN"),
        ("--host 0.0.0.0 --audiosocket-port 0", TOKEN, "--audiosocket-allow"),
        ("--audiosocket-port 0 --audiosocket-allow pbx", TOKEN, "10.0.0.0/24"),
        ("--audiosocket-allow 127.0.0.1", TOKEN, "--audiosocket-port"),
        ("--public-url http://voice.example.com", TOKEN, "https://"),
        ("", "short", "16"),
        ("--idle nan", "", "--idle"),
        ("--max-calls 0", "", "--max-calls"),
        ("--prior x", "", "prior"),
    ],
)
def test_unsafe_or_wrong_settings_do_not_start(options, token, advice):
    result = CliRunner().invoke(app, f"serve --port 0 {options}", env={"VOXAGE_TOKEN": token})
    assert (result.exit_code, advice in result.stderr) == (2, True)


def test_a_port_in_use_is_a_sentence():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = CliRunner().invoke(app, f"serve --port {taken.getsockname()[1]}")
    assert (result.exit_code, "cannot be opened" in result.stderr) == (2, True)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "fastapi", None)
    result = CliRunner().invoke(app, "serve --port 0")
    assert (result.exit_code, ".[serve]" in result.stderr) == (2, True)


@pytest.mark.parametrize("path", RESULTS)
def test_calls_cannot_be_read_on_a_server_with_no_token(plain, path):
    assert plain.http.get(path, headers={"Authorization": "Bearer"}).status_code == 401


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:8000"}, 200),
        ({"Host": "[::1]:8000"}, 200),
        ({"Host": "rebound.example", "Origin": "http://rebound.example"}, 403),
        ({"Host": "127.0.0.1.example"}, 403),
        ({"X-Forwarded-For": "192.0.2.1"}, 403),
        ({"Forwarded": "for=192.0.2.1"}, 403),
    ],
)
def test_with_no_token_only_local_requests_are_answered(plain, headers, status):
    assert plain.http.get("/v1/info", headers=headers).status_code == status


@pytest.mark.parametrize("origin", ["https://other.example", "http://127.0.0.1:1", "null"])
def test_another_sites_page_is_refused(plain, server, origin):
    for each in (plain, server):
        assert each.http.post("/v1/predict", headers={"Origin": origin}).status_code == 403
        assert handshake(each, STREAM, each.authorisation, origin=origin) == 403
        assert handshake(each, STREAM, each.authorisation, origin=each.url) == 101


def test_the_page_may_come_through_the_public_url(server):
    assert handshake(server, STREAM, server.authorisation, origin=PUBLIC_URL) == 101


@pytest.mark.parametrize(
    "headers",
    [{}, {"Authorization": f"Bearer {TOKEN}x"}, {"Authorization": b"Bearer \xe9"}, sign()],
)
def test_a_token_is_needed_even_on_loopback(server, headers):
    for path in [*RESULTS, "/metrics", "/v1/info", "/v1/twilio"]:
        response = server.stranger.get(path, headers=headers, params={"token": TOKEN})
        assert response.status_code == 401
    for path in ("/v1/predict", "/v1/segment"):
        assert server.stranger.post(path, headers=headers).status_code == 401
    for path in ("/", "/page/main.js", "/healthz", "/openapi.json"):
        assert server.stranger.get(path, headers=headers).status_code == 200


def test_a_signature_admits_only_twilios_socket_and_only_it_does(server, plain):
    assert handshake(server, STREAM, sign()) == 401
    assert handshake(server, "/v1/twilio", server.authorisation) == 403
    assert handshake(plain, "/v1/twilio", sign()) == 403
    assert handshake(server, "/v1/twilio", sign(secret="another")) == 403
    forged = sign("wss://other.example/v1/twilio") | {"X-Forwarded-Host": "other.example"}
    assert handshake(server, "/v1/twilio", forged) == 403
    assert "the signature is wrong" in server.log


@pytest.mark.parametrize("url", [TWILIO_URL, TWILIO_URL + "/", TWILIO_URL.replace("m/", "m:443/")])
def test_each_way_that_twilio_signs_is_admitted(server, url):
    assert handshake(server, "/v1/twilio", sign(url)) == 101
    by_shared_key = RequestValidator(TWILIO_SECRET).compute_signature(url, {}, "HMAC_SHA256")
    assert handshake(server, "/v1/twilio", {"X-Twilio-Signature": by_shared_key}) == 101


def test_audiosocket_takes_only_allowed_peers(server):
    call_id = uuid4()
    with server.tcp(server.audiosocket_port, source="127.0.0.2") as connection:
        with suppress(ConnectionError):
            connection.sendall(frame(0x01, call_id.bytes))
        eventually(lambda: "127.0.0.2 is not in" in server.log)
    assert server.http.get(f"/v1/calls/{call_id}").status_code == 404


def test_the_log_holds_no_secret_name_or_sound(server):
    message = twilio_media(g711(HE)[8000:8160])
    payload = json.loads(message)["media"]["payload"]
    server.upload(b"x", "private.wav", token=TOKEN)
    assert handshake(server, f"{STREAM}&token=private", {}) == 401
    with server.twilio() as websocket:
        websocket.send(twilio_start("CA9"))
        websocket.send(message.replace("inbound", payload))
        read_to_end(websocket)
    told = server.log + server.final_state("CA9")["error"] + server.http.get("/metrics").text
    assert not any(each in told for each in (TOKEN, TWILIO_SECRET, "private", payload[:20]))
