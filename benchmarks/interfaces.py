"""One feature through Python or the server, timed once it is loaded. `everything.py` runs this.

python benchmarks/interfaces.py FEATURE INTERFACE INPUT [MODEL_OR_RECIPE]
"""

import re
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from pathlib import Path

from measuring import voxage_command

import voxage
from voxage.audio import Recording
from voxage.core.parallel import n_cores
from voxage.server.settings import Limits

STREAM_RATE, FRAME_BYTES = 8000, 320
BOUNDARY = "3f1c9a7e5b2d48c6a0e4"
FORM_HEADERS = {"Content-Type": f"multipart/form-data; boundary={BOUNDARY}"}
FORM_END = f"\r\n--{BOUNDARY}--\r\n".encode()


def files_of(source: Path) -> list[Path]:
    return (
        [clip.path for clip in voxage.read_corpus(source)] if source.suffix == ".csv" else [source]
    )


def frames_of(pcm: bytes) -> Iterator[bytes]:
    return (pcm[start : start + FRAME_BYTES] for start in range(0, len(pcm), FRAME_BYTES))


def as_pcm(path: Path) -> bytes:
    windows = Recording(path).windows(STREAM_RATE, 60)
    return b"".join((32767 * each.clip(-1, 1)).astype("<i2").tobytes() for each in windows)


def in_python(feature: str, source: Path, setting: str | None) -> Callable[[], object]:
    if feature == "train":
        return lambda: voxage.train(source, recipe=setting)
    model = voxage.load(setting)
    model.predict(voxage.EXAMPLE)
    if feature == "stream":
        calls = list(map(as_pcm, files_of(source)))

        def stream_call(pcm: bytes) -> voxage.Record:
            stream = model.stream(STREAM_RATE)
            for frame in frames_of(pcm):
                stream.feed(frame)
            return stream.finish()

        return lambda: list(map(stream_call, calls))
    return {
        "predict": lambda: model.predict(source),
        "segment": lambda: model.segment(source),
        "known": lambda: model.predict(source, known={"agent": voxage.EXAMPLE}),
        "embed": lambda: model.embed(source),
        "annotate": lambda: voxage.annotate(
            model, source, source.with_stem("more"), overwrite=True
        ),
        "audit": lambda: voxage.audit_corpus(source, model=model),
        "sample": lambda: voxage.sample_corpus(source, balance="gender", model=model),
        "survey": lambda: voxage.survey(source, model=model),
        "evaluate": lambda: voxage.evaluate(model, source),
        "enroll": lambda: voxage.enroll(model, source),
    }[feature]


def on_server(feature: str, source: Path, running: ExitStack) -> Callable[[], object]:
    """Two uploads a core at a time, so that no worker waits for the client; or one call a core."""
    from websockets.sync.client import connect

    command = voxage_command("serve", "--port", 0)
    server = running.enter_context(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
    running.callback(server.terminate)
    address = next(m[0] for line in server.stderr if (m := re.search(r"127\.0\.0\.1:\d+", line)))
    own = threading.local()

    def upload(path: Path) -> None:
        """The client shares the server's cores, so it is the lightest that Python has."""
        if not hasattr(own, "connection"):
            own.connection = running.enter_context(closing(HTTPConnection(address, timeout=600)))
        part = f'Content-Disposition: form-data; name="file"; filename="{path.name}"'
        form = f"--{BOUNDARY}\r\n{part}\r\n\r\n".encode(), path.read_bytes(), FORM_END
        own.connection.request("POST", f"/v1/{feature}", b"".join(form), FORM_HEADERS)
        response = own.connection.getresponse()
        body = response.read()
        assert response.status == 200, body

    def call(pcm: bytes) -> None:
        url = f"ws://{address}/v1/stream?sample_rate={STREAM_RATE}"
        with connect(url, max_queue=None, ping_interval=None, proxy=None) as socket:
            for frame in frames_of(pcm):
                socket.send(frame)
            socket.send("end")
            assert '"final":true' in list(socket)[-1].replace(" ", "")

    send, prepare = (call, as_pcm) if feature == "stream" else (upload, Path)
    n_at_once = n_cores() if feature == "stream" else min(2 * n_cores(), Limits().max_uploads)
    pool, requests = ThreadPoolExecutor(n_at_once), list(map(prepare, files_of(source)))
    list(pool.map(send, [prepare(voxage.EXAMPLE)] * n_at_once))
    return lambda: list(pool.map(send, requests))


def main() -> None:
    feature, interface, source, setting = [*sys.argv[1:], None][:4]
    with ExitStack() as running:
        if interface == "Python":
            work = in_python(feature, Path(source), setting)
        else:
            work = on_server(feature, Path(source), running)
        start = time.perf_counter()
        work()
        print(time.perf_counter() - start)


if __name__ == "__main__":
    main()
