import os
import sys

import psutil
import pytest

import voxage
from tests.batch.ray_cluster import two_nodes
from tests.commands import json_lines, run_process
from tests.voices import MAN, samples_of


@pytest.fixture(scope="module")
def cluster():
    with two_nodes() as started:
        yield started


def ray_workers():
    found = (each for each in psutil.Process().children(recursive=True))
    return [
        x for x in found if x.status() != "zombie" and "ray::_run_task" in " ".join(x.cmdline())
    ]


@pytest.mark.parametrize("job", ["predict", "segment", "survey"])
def test_each_command_gives_what_a_local_run_does(cluster, clips, job):
    arguments = [
        job,
        "clips",
        "missing.wav",
        "-",
        *(["--voices", "2", "--known", f"agent={MAN}"] if job == "survey" else []),
        "--format",
        "json" if job == "survey" else "jsonl",
    ]
    local = run_process(*arguments, input=MAN.read_bytes())
    remote = run_process(*arguments, "--ray", cluster.address, input=MAN.read_bytes())
    assert (remote.stdout, remote.returncode) == (local.stdout, 1), remote.stderr
    assert job == "survey" or len(json_lines(remote.stdout)) == 52


def test_nothing_changes_when_a_worker_and_then_a_node_are_killed_midway(model, cluster, clips):
    sources = ["clips"] * 12
    expected, records = (
        model.predict("clips") * 12,
        model.predict_many(sources, ray=cluster.address),
    )
    found = [next(records)]
    while not (workers := ray_workers()):
        found.append(next(records))
    workers[0].kill()
    found += [next(records) for _ in range(100)]
    cluster.remove_node(next(iter(cluster.worker_nodes)), allow_graceful=False)
    assert [*found, *records] == expected


def test_arrays_and_a_hanging_file_are_handled_as_they_are_locally(model, cluster, tmp_path):
    os.mkfifo(tmp_path / "stuck.wav")
    sources, options = [samples_of(MAN), tmp_path / "stuck.wav", MAN], voxage.ReadOptions(16000)
    records = model.predict_many(sources, options=options, timeout_s=3, ray=cluster.address)
    assert [each.status for each in records] == ["ok", "error", "ok"]


def test_without_the_extra_the_message_says_what_to_install(model, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    monkeypatch.delitem(sys.modules, "voxage.batch.cluster", raising=False)
    with pytest.raises(voxage.UsageError, match=r"\[ray\]"):
        model.predict_many([MAN], ray="auto")
