"""Inputs of any size, and the time and memory of a process with all that it starts."""

import compileall
import os
import select
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import psutil
import soundfile
import soxr

import voxage

RATE = 16000
FORMS = [None, (".mp3", 44100, None), (".wav", 8000, "ULAW")]


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_mib: float  # resident, summed over the processes, so shared libraries count in each
    most_threads: int  # that were running at once, at the 95th percentile
    printed: str


def voxage_command(*arguments: object) -> list[str]:
    return [sys.executable, "-m", "voxage", *map(str, arguments)]


def compile_voxage() -> None:
    """An installed package has its bytecode, so no timed process may have to compile it."""
    compileall.compile_dir(Path(voxage.__file__).parent, quiet=1)


def measure(command: list[str], **settings) -> Cost:
    compile_voxage()
    peak, running = 0, [1]
    with tempfile.TemporaryFile("w+") as printed, tempfile.TemporaryFile("w+") as messages:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=printed, stderr=messages, **settings)
        waiter = os.pidfd_open(process.pid)
        while not _has_ended(waiter, 0.05 if time.perf_counter() - start < 2 else 0.2):
            with suppress(psutil.Error, OSError):
                root = psutil.Process(process.pid)
                family = [root, *root.children(recursive=True)]
                peak = max(peak, sum(_peak_bytes(each.pid) for each in family))
                running.append(sum(_running_threads(each.pid) for each in family))
        seconds = time.perf_counter() - start
        os.close(waiter)
        printed.seek(0)
        messages.seek(0)
        if process.wait():
            raise SystemExit(f"{' '.join(command)[:300]} failed:\n{messages.read()[-2000:]}")
        return Cost(seconds, peak / 2**20, int(np.percentile(running, 95)), printed.read())


def in_mixed_formats(paths: list[Path], folder: Path) -> list[Path]:
    """A third each as they are (Opus), as MP3 at 44.1 kHz and as G.711 WAV."""
    return [_convert(x, FORMS[i % len(FORMS)], folder / str(i)) for i, x in enumerate(paths)]


def link_clips(paths: list[Path], n_files: int, folder: Path) -> float:
    """Fill a folder with links to the clips, a thousand to a subfolder. Returns their seconds."""
    seconds = {path: soundfile.info(path).duration for path in paths[:n_files]}
    chosen = list(islice(cycle(seconds), n_files))
    for number, path in enumerate(chosen):
        (parent := folder / f"{number // 1000:03}").mkdir(parents=True, exist_ok=True)
        (parent / f"{number:06}{path.suffix}").symlink_to(path.resolve())
    return sum(seconds[path] for path in chosen)


def write_long_file(paths: list[Path], seconds: float, target: Path) -> Path:
    """Clips end to end, repeated as needed, as 16 kHz mono in the format of the target's name."""
    clips = (soxr.resample(*soundfile.read(path, dtype="float32"), RATE) for path in paths)
    with soundfile.SoundFile(target, "w", RATE, 1) as file:
        for samples in cycle(clips):
            if (n_left := round(seconds * RATE) - file.frames) <= 0:
                break
            file.write(samples[:n_left].clip(-1, 1))
    return target


def _convert(path: Path, form: tuple | None, stem: Path) -> Path:
    if form is None:
        return path.resolve()
    suffix, rate, subtype = form
    audio = soxr.resample(*soundfile.read(path, dtype="float32"), rate).clip(-1, 1)
    soundfile.write(stem.with_suffix(suffix), audio, rate, subtype)
    return stem.with_suffix(suffix)


def _has_ended(waiter: int, timeout_s: float) -> bool:
    return bool(select.select([waiter], [], [], timeout_s)[0])


def _peak_bytes(pid: int) -> int:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return sum(1024 * int(line.split()[1]) for line in lines if line.startswith("VmHWM"))


def _running_threads(pid: int) -> int:
    states = (
        path.read_text().rpartition(")")[2] for path in Path(f"/proc/{pid}/task").glob("*/stat")
    )
    return sum(state.split()[0] == "R" for state in states)
