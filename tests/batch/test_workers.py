import os
import signal
import subprocess
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

import voxage
from tests.commands import command, json_lines, run, run_process
from tests.voices import MAN, WOMAN
from voxage.batch import running
from voxage.batch.groups import grouped, only_small_together
from voxage.batch.jobs import Predictor
from voxage.batch.pool import WorkerPool
from voxage.core.parallel import n_cores
from voxage.corpus.inputs import ClipLister
from voxage.inference.diarisation import Diariser
from voxage.inference.estimates import Estimator


def workers_of(process):
    return [each for each in process.children() if "batch.worker" in " ".join(each.cmdline())]


def test_workers_give_the_records_that_this_process_does(model, clips):
    one_by_one = [
        r for path in sorted(clips.iterdir()) for r in model.predict(f"clips/{path.name}")
    ]
    assert model.predict("clips") == model.predict("clips/*.wav") == one_by_one
    assert model.predict("**/*.wav") == one_by_one


def test_kept_workers_follow_a_change_of_model_prior_and_folder(
    model, li_model, clips, monkeypatch
):
    model.predict("clips/0[01].wav")
    monkeypatch.chdir(clips)
    for each, prior in [(model, "balanced"), (li_model, "balanced"), (model, "population")]:
        expected = [each.predict(name, prior=prior)[0] for name in ("00.wav", "01.wav")]
        assert each.predict("0[01].wav", prior=prior) == expected


def test_a_name_with_wildcards_in_it_is_first_a_file(model, clips):
    (clips / "00.wav").rename("take [1].wav")
    assert [each.source for each in model.predict("take [1].wav")] == ["take [1].wav"]
    assert "matches nothing" in model.predict("*.flac")[0].error


def test_a_file_that_hangs_costs_one_record(model, tmp_path):
    os.mkfifo(tmp_path / "stuck.wav")
    records = list(model.predict_many([MAN, tmp_path / "stuck.wav", WOMAN], timeout_s=3))
    assert [each.gender for each in records] == ["male", None, "female"]
    assert "no audio for 3 s" in records[1].error


def test_a_hang_is_given_up_though_the_parent_ignores_and_blocks_alarms(tmp_path):
    def silence_alarms():
        signal.signal(signal.SIGALRM, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM])

    os.mkfifo(stuck := tmp_path / "stuck.wav")
    arguments = command("predict", MAN, stuck, "--timeout", 1)
    result = subprocess.run(arguments, capture_output=True, preexec_fn=silence_alarms, timeout=50)
    assert b"no audio for 1 s" in result.stderr


def test_a_file_that_crashes_its_worker_each_time_costs_one_record(model, tmp_path):
    os.mkfifo(poison := tmp_path / "poison.wav")

    def crash_its_readers():
        crashed, deadline = set(), time.monotonic() + 30
        with poison.open("wb"):  # throughout, or a worker that starts quickly would read its end
            while len(crashed) < 2 and time.monotonic() < deadline:
                time.sleep(0.05)
                with suppress(OSError, psutil.Error):  # a worker may end while it is looked at
                    for worker in workers_of(psutil.Process()):
                        files = (fd.resolve() for fd in Path(f"/proc/{worker.pid}/fd").iterdir())
                        if poison in files:
                            worker.send_signal(signal.SIGSEGV)
                            crashed.add(worker.pid)

    threading.Thread(target=crash_its_readers, daemon=True).start()
    records = list(model.predict_many([MAN, poison, WOMAN]))
    assert [each.gender for each in records] == ["male", None, "female"]
    assert "crashed" in records[1].error


def test_a_worker_that_is_killed_from_outside_costs_nothing(model, clips):
    expected, records = model.predict("clips"), model.predict_many(["clips"])
    first = next(records)
    for worker in workers_of(psutil.Process()):
        worker.kill()
    assert [first, *records] == expected


def test_a_file_that_hangs_in_a_group_costs_only_its_own_record(model, tmp_path):
    os.mkfifo(stuck := tmp_path / "stuck.wav")
    clips = [voxage.Clip(str(path), name=path.name) for path in (MAN, stuck, WOMAN)]
    with WorkerPool(
        Predictor(Estimator(Diariser(model.classifier), "population", None)), 1
    ) as pool:
        records = [result.records[0] for result in pool.run_all(clips)]
    assert [each.gender for each in records] == ["male", None, "female"]
    assert "no audio for 1 s" in records[1].error


def test_a_group_ends_when_it_has_enough_clips_or_bytes():
    sources = [*[bytes(600)] * 3, "a.wav", "b.wav", bytes(1000), "c.wav"]
    groups = list(grouped(map(voxage.Clip, sources), lambda _: 3, enough_bytes=1000))
    assert [len(group) for group in groups] == [2, 3, 1, 1]
    assert [clip.source for group in groups for clip in group] == sources


def test_pipes_long_files_and_dead_disks_are_never_in_a_group(tmp_path, monkeypatch):
    os.mkfifo(pipe := tmp_path / "pipe.wav")
    (long := tmp_path / "long.wav").write_bytes(bytes(2 << 20))
    stat, over = os.stat, threading.Event()
    monkeypatch.setattr(os, "stat", lambda x, **k: over.wait() if x == "dead" else stat(x, **k))
    for other, n_groups in [(WOMAN, 1), ("missing.wav", 1), (pipe, 2), (long, 2), ("dead", 2)]:
        clips = [voxage.Clip(str(MAN)), voxage.Clip(str(other))]
        groups = list(only_small_together([clips], timeout_s=1))
        assert (len(groups), [clip for group in groups for clip in group]) == (n_groups, clips)
    over.set()


@pytest.mark.parametrize("kind", [list, iter])
def test_only_a_list_is_taken_in_groups_and_its_order_is_kept(model, clips, monkeypatch, kind):
    monkeypatch.setenv("VOXAGE_CORES", "2")
    monkeypatch.setattr(running, "_GROUP_S", 1e6)  # however slow the machine is
    run_all, sizes = WorkerPool.run_all, set()
    monkeypatch.setattr(WorkerPool, "run_all", lambda p, x: sizes.add(len(x)) or run_all(p, x))
    paths = [*sorted(clips.iterdir()), Path("missing.wav")]
    expected = [record for path in paths for record in model.predict_many([path])]
    assert list(model.predict_many(kind(paths * 4))) == expected * 4
    assert max(sizes) == (8 if kind is list else 1)


def test_workers_end_with_a_parent_that_is_killed(clips):
    arguments = command("predict", *[clips] * 20, "--format", "jsonl")
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        workers = workers_of(psutil.Process(process.pid))
        process.kill()
        assert process.stderr.read() == b""  # it ends when the last worker does
    assert 1 <= len(workers) <= n_cores()


def test_a_shells_pipes_are_read_where_they_are_open():
    line = f"{' '.join(command('predict'))} <(cat {MAN}) <(cat {WOMAN}) --format jsonl"
    printed = subprocess.run(["bash", "-c", line], capture_output=True, check=True).stdout
    assert [each["gender"] for each in json_lines(printed)] == ["male", "female"]


def test_a_module_in_the_data_folder_is_never_imported_by_a_worker(clips):
    (clips.parent / "numpy.py").write_text("raise SystemExit(9)")
    arguments = command("predict", "clips/0[01].wav")
    assert subprocess.run([arguments[0], "-P", *arguments[1:]], capture_output=True).returncode == 0


def test_an_endless_iterable_is_taken_a_few_at_a_time(model):
    taken = []

    def endless():
        while True:
            taken.append(1)
            yield MAN

    records = model.predict_many(endless())
    assert next(records).gender == "male"
    records.close()
    assert len(taken) <= 4 * n_cores() + 2


def test_the_number_of_cores_can_be_chosen(monkeypatch):
    monkeypatch.setenv("VOXAGE_CORES", "3")
    assert n_cores() == 3
    assert (
        run_process("predict", MAN, WOMAN, env=os.environ | {"VOXAGE_CORES": "1"}).returncode == 0
    )
    monkeypatch.setenv("VOXAGE_CORES", "all")
    assert run("predict", MAN, WOMAN).exit_code == 2
    with pytest.raises(voxage.UsageError, match="VOXAGE_CORES"):
        n_cores()


@pytest.mark.parametrize("pattern", ["*", "**/clips", "**/"])
def test_a_pattern_reads_the_folders_that_it_matches_once(clips, pattern):
    Path("README").touch()
    (clips / "clips").mkdir()
    (clips / "00.wav").rename(clips / "clips/00.wav")
    items = list(ClipLister(voxage.ReadOptions()).clips(pattern))
    assert (len(items), len({item.name for item in items if not item.error})) == (40, 40)


def test_an_open_file_is_not_taken_for_a_list_of_its_lines(model):
    with MAN.open("rb") as file, pytest.raises(voxage.UsageError, match="list of sources"):
        model.predict_many(file)


def test_a_timeout_may_be_of_any_length(model):
    assert [r.status for r in model.predict_many([MAN, WOMAN], timeout_s=1e30)] == ["ok", "ok"]
