"""A large corpus is read by workers and a small one by threads, with the same results."""

import pytest

import voxage
from tests.voices import write_corpus
from voxage.batch import gathering
from voxage.batch.pool import WorkerPool

WAYS = {
    "evaluate": lambda model, corpus: voxage.evaluate(model, corpus).to_dict(),
    "telephone": lambda model, corpus: voxage.evaluate(model, corpus, telephone=True).to_dict(),
    "audit": lambda model, corpus: voxage.audit_corpus(corpus, model=model, min_probability=0),
}


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    path = write_corpus(tmp_path_factory.mktemp("corpus"), n_speakers=2, seed=4)
    header, first, *rows = path.read_text().splitlines()
    missing = ",".join(["missing.wav", *first.split(",")[1:]])
    path.write_text("\n".join([header, first, missing, *rows]))
    return path


@pytest.mark.parametrize("way", WAYS)
def test_workers_give_what_threads_give(model, manifest, way, monkeypatch, caplog):
    run_all, sent = WorkerPool.run_all, []
    monkeypatch.setattr(WorkerPool, "run_all", lambda p, x: sent.extend(x) or run_all(p, x))
    expected, messages = WAYS[way](model, manifest), list(caplog.messages)
    assert expected and not sent and any("row 3" in each for each in messages)

    caplog.clear()
    monkeypatch.setattr(gathering, "_WORKERS_FROM_CLIPS", 1)
    assert (WAYS[way](model, manifest), caplog.messages) == (expected, messages)
    assert len(sent) == len(voxage.read_corpus(manifest))
