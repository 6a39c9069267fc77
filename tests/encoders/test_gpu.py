"""All of the GPU's path that can run without one. The CPU's provider stands in for CUDA's."""

import time
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import voxage
from tests.commands import run
from tests.voices import MAN, WOMAN, samples_of
from voxage.encoders.batching import MOST_PIECES
from voxage.encoders.checkpoint import load_weights
from voxage.encoders.encoder import front_ends
from voxage.features import onnx_session
from voxage.features.gpu_graph import in_float
from voxage.features.onnx_session import OnnxNetwork
from voxage.model.storage import SHIPPED, load_classifier
from voxage.training.onnx_graph import Graph

FORMAT_1 = Path(__file__).parents[1] / "data/format-1-compact.voxage"

pytestmark = pytest.mark.skipif(
    "CUDAExecutionProvider" in onnxruntime.get_available_providers(), reason="there is CUDA"
)


@pytest.fixture
def stand_in(monkeypatch):
    monkeypatch.setattr(onnx_session, "GPU_PROVIDER", "CPUExecutionProvider")
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: None, raising=False)


def test_float_layers_give_what_numpy_gives():
    rng, graph = np.random.default_rng(3), Graph()
    first, second = rng.normal(0, 0.3, (2, 24, 24)).astype(np.float32)
    bias, scales = rng.normal(0, 1, 24).astype(np.float32), rng.uniform(0.001, 0.01, 24)
    integers, rows = rng.integers(-63, 64, (24, 24), np.int8), rng.uniform(-2, 3, (9, 24))
    hidden = graph.quantised_relu(graph.quantise("rows", -2, 3), first, bias, high=10)
    output = graph.int8_linear(graph.quantised_linear(hidden, second, bias), integers, scales, bias)
    network = OnnxNetwork(in_float(graph.serialise({"rows": ["n", 24]}, output, 24)))
    expected = ((rows @ first.T + bias).clip(0, 10) @ second.T + bias) @ (integers * scales) + bias
    found = network(rows.astype(np.float32))
    assert np.linalg.norm(found - expected) < 0.03 * np.linalg.norm(expected)


@pytest.mark.parametrize("path", [*SHIPPED.values(), FORMAT_1], ids=lambda path: path.stem)
def test_no_int8_product_is_left(path):
    for encoder in load_classifier(path).extractor.encoders.values():
        nodes = onnx.load_from_string(in_float(encoder.graph)).graph.node
        assert {node.op_type for node in nodes if node.domain} <= {"Gelu"}


@pytest.mark.parametrize("name", ["default", "large"])
def test_the_answers_are_near_those_of_the_cpu(name, stand_in, request):
    if name == "large":  # it needs a download
        request.getfixturevalue("corpora")
    plain, floats = voxage.load(name), voxage.load(name, device="cuda")
    for path in (MAN, WOMAN):
        (expected,), (found,) = plain.embed(path), floats.embed(path)
        assert (found.gender, found.age) == (expected.gender, pytest.approx(expected.age, abs=2))
        assert np.dot(found.embedding, expected.embedding) > 0.99


@pytest.mark.parametrize("name", ["compact", "wav2vec2"])
def test_each_clip_of_a_batch_gets_the_frames_that_it_gets_alone(name, stand_in, request):
    if name == "wav2vec2":
        request.getfixturevalue("corpora")
    model = voxage.load("default" if name == "compact" else "large", device="cuda")
    encoder, rng = model.classifier.extractor.encoders[name], np.random.default_rng(7)
    network, pieces = encoder.open(), []

    def keep(features):
        pieces.append(features)
        return network(features)

    # From the shortest input up, and a loud one before a faint one.
    clips = [(MAN, 1, 40_000), (WOMAN, 1e-3, 24_000), (MAN, 1, 320), (WOMAN, 1, 40_000)]
    clips += [(MAN, rng.uniform(0.1, 1), rng.integers(640, 30_000)) for _ in range(3)]
    for path, gain, n_samples in clips:
        samples = np.float32(gain) * samples_of(path)[9000:][:n_samples]
        front_ends()[encoder.spec.front_end].encode(keep, samples, encoder.spec)
    checkpoint = encoder.spec.checkpoint
    alone = OnnxNetwork(
        in_float(encoder.graph), checkpoint and load_weights(checkpoint, encoder.graph)
    )
    for piece, found in zip(pieces, network.run_batch(pieces), strict=True):
        expected = alone(piece)
        assert found.shape == expected.shape
        assert np.linalg.norm(found - expected) < 0.01 * np.linalg.norm(expected)


def test_what_arrives_during_a_run_makes_the_next_batch(stand_in, monkeypatch):
    network = voxage.load(device="cuda").classifier.extractor.encoders["compact"].open()
    pieces = [np.full((4 * n, 257), n, np.float32) for n in range(1, MOST_PIECES + 5)]
    run_batch, sizes = network.run_batch, []

    def slow_at_first(batch):
        deadline = time.monotonic() + 20
        while not sizes and len(batch) + len(network._waiting) < len(pieces):
            assert time.monotonic() < deadline
            time.sleep(0.01)
        sizes.append(len(batch))
        return run_batch(batch)

    monkeypatch.setattr(network, "run_batch", slow_at_first)
    with ThreadPoolExecutor(len(pieces)) as threads:
        frames = list(threads.map(network, pieces))
    assert [len(each) for each in frames] == [len(each) // 2 for each in pieces]
    assert sum(sizes) == len(pieces) and len(sizes) <= 3 and max(sizes) <= MOST_PIECES


def test_workers_leave_the_gpu_to_this_process(model, stand_in, monkeypatch):
    """The stand-in is only here, so a worker that looked for CUDA itself would fail."""
    on_cpu = list(model.predict_many([MAN, WOMAN]))
    floats = voxage.load(device="cuda")
    expected = floats.predict(MAN) + floats.predict(WOMAN)
    found = list(floats.predict_many([MAN, WOMAN] * 3))
    assert [x.gender for x in found] == ["male", "female"] * 3
    assert [x.age for x in found] == pytest.approx([x.age for x in expected] * 3, abs=0.2)

    def run_out(_):
        raise MemoryError("the GPU is full")

    network = floats.classifier.extractor.encoders["compact"].open()
    monkeypatch.setattr(network, "run_batch", run_out)
    assert ["the GPU is full" in x.error for x in floats.predict_many([MAN, WOMAN])] == [True] * 2
    assert list(model.predict_many([MAN, WOMAN])) == on_cpu
    with pytest.raises(voxage.UsageError, match="Ray's tasks run on CPUs"):
        floats.predict(MAN, ray="auto")


def test_a_batch_that_is_too_large_is_run_in_parts(stand_in, monkeypatch):
    network = voxage.load(device="cuda").classifier.extractor.encoders["compact"].open()
    run_batch = network.run_batch

    def only_small(batch):
        if sum(map(len, batch)) > 40:
            raise MemoryError
        return run_batch(batch)

    monkeypatch.setattr(network, "run_batch", only_small)
    calls = [(np.ones((n, 257), np.float32), Future()) for n in (20, 44, 24, 28, 8)]
    network._waiting += calls
    network._run_waiting()
    found = [type(x.exception()) if x.exception() else len(x.result()) for _, x in calls]
    assert found == [10, MemoryError, 12, 14, 4]


def test_a_stream_and_a_model_that_takes_no_batches_run_there_too(stand_in):
    floats = voxage.load(device="cuda")
    stream = floats.stream(16000)
    for chunk in np.array_split(samples_of(MAN), 20):
        stream.feed(chunk)
    assert stream.finish().age == pytest.approx(floats.predict(MAN)[0].age, abs=0.3)
    old = voxage.load(FORMAT_1, device="cuda")
    expected = [voxage.load(FORMAT_1).predict(path)[0].label for path in (MAN, WOMAN)]
    assert [each.label for each in old.predict_many([MAN, WOMAN])] == expected


def test_a_missing_provider_is_named():
    result = run("predict", MAN, "--device", "cuda")
    assert (result.exit_code, "onnxruntime-gpu" in result.stderr, result.stdout) == (2, True, "")
    with pytest.raises(voxage.UsageError, match="cpu or cuda, not 'gpu'"):
        voxage.load(device="gpu")


def test_a_provider_that_cannot_start_is_not_replaced_by_the_cpu(monkeypatch, capsys):
    listed = ["CUDAExecutionProvider", "CPUExecutionProvider"]
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: listed)
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: print("no cuDNN"), raising=False)
    with pytest.warns(UserWarning), pytest.raises(voxage.UsageError, match="cannot start CUDA"):
        voxage.load(device="cuda")
    assert capsys.readouterr().out == ""
