"""Files to records beside the best open model's network, on all cores; and a cold start.

    python benchmarks/end_to_end.py CORPORA [--clips N] [--rounds N]

The clips are those of `dev.csv`, a third each as they are (Opus), as MP3 at 44.1 kHz and as G.711
WAV. They are listed without labels, so diarisation is on. The command is timed as a whole process,
and Python and the server once the model is loaded. Each figure is the median of the rounds.

The peer is wav2vec2-large cut to 6 layers, in PyTorch float32, which is the shape of audEERING's
smaller age and gender model. Its weights are random, which does not change its speed. It gets
whichever is faster: one file at a time on all cores, or one file on each core.
"""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from statistics import median

import soundfile
import soxr
import torch
from interfaces import on_server
from measuring import compile_voxage, in_mixed_formats
from transformers import Wav2Vec2Config, Wav2Vec2Model

import voxage
from voxage.core.parallel import n_cores

N_FILES = {"default": 600, "large": 120, "peer": 30}

RATIOS = [
    ("The whole command", "command", "The peer", "peer"),
    ("HTTP", "HTTP", "The whole command", "command"),
    ("`default` in Python", "default", "The peer", "peer"),
    ("`large` in Python", "large", "The peer", "peer"),
    ("One clip from a cold process, in seconds", "cold", "The imports", "imports"),
]


def seconds_of(work) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def times_real_time(paths: list[Path], work) -> float:
    work(paths[: 2 * n_cores()])
    return sum(soundfile.info(path).duration for path in paths) / seconds_of(lambda: work(paths))


def make_peer() -> Wav2Vec2Model:
    settings = Wav2Vec2Config(
        hidden_size=1024,
        intermediate_size=4096,
        num_attention_heads=16,
        num_hidden_layers=6,
        conv_bias=True,
        do_stable_layer_norm=True,
        feat_extract_norm="layer",
    )
    return Wav2Vec2Model(settings).eval()


def peer_speed(network: Wav2Vec2Model, paths: list[Path]) -> float:
    @torch.inference_mode()
    def predict(path: Path) -> torch.Tensor:
        samples = soxr.resample(*soundfile.read(path, dtype="float32"), 16000)
        return network(torch.from_numpy(samples)[None]).last_hidden_state.mean(1)

    speeds = []
    for n_threads, n_workers in [(n_cores(), 1), (1, n_cores())]:
        with ThreadPoolExecutor(
            n_workers, initializer=torch.set_num_threads, initargs=[n_threads]
        ) as pool:
            speeds.append(times_real_time(paths, lambda some: list(pool.map(predict, some))))
    return max(speeds)


def our_speed(name: str, paths: list[Path]) -> float:
    model = voxage.load(name)
    return times_real_time(paths, lambda some: list(model.predict_many(some)))


def run_python(*arguments: object) -> float:
    command = [sys.executable, *map(str, arguments)]
    return seconds_of(lambda: subprocess.run(command, check=True, capture_output=True))


def time_round(peer: Wav2Vec2Model, paths: list[Path], manifest: Path) -> dict[str, float]:
    """Speeds in times real time, and the cold start in seconds."""
    total_s = sum(soundfile.info(path).duration for path in paths)
    found = {"peer": peer_speed(peer, paths[: N_FILES["peer"]])}
    found["command"] = total_s / run_python("-m", "voxage", "predict", manifest)
    with ExitStack() as running:
        found["HTTP"] = total_s / seconds_of(on_server("predict", manifest, running))
    found |= {name: our_speed(name, paths[: N_FILES[name]]) for name in ("default", "large")}
    commands = ["-c", "import numpy, onnxruntime, av"], ["-m", "voxage", "predict", paths[0]]
    pairs = [[run_python(*each) for each in commands] for _ in range(7)]
    found["imports"], found["cold"] = map(min, zip(*pairs, strict=True))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpora", type=Path, help="the folder that holds dev.csv")
    parser.add_argument("--clips", type=int, help="how many of its clips, if not all")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    originals = [clip.path for clip in voxage.read_corpus(arguments.corpora / "dev.csv")]
    random.Random(0).shuffle(originals)

    with tempfile.TemporaryDirectory() as name:
        paths = in_mixed_formats(originals[: arguments.clips], Path(name))
        manifest = Path(name) / "clips.csv"
        manifest.write_text("".join(f'"{path}"\n' for path in ["path", *paths]))
        compile_voxage()
        run_python("-m", "voxage", "predict", manifest)
        peer = make_peer()
        rounds = [time_round(peer, paths, manifest) for _ in range(arguments.rounds)]

    print(f"{len(paths)} clips on {n_cores()} cores. Speeds are in times real time.\n")
    print(f"| Work | Figure | Against | Its figure | Ratio |\n{'| --- ' * 5}|")
    for title, ours, against, theirs in RATIOS:
        ratio = median(each[ours] / each[theirs] for each in rounds)
        figures = [median(each[key] for each in rounds) for key in (ours, theirs)]
        print(f"| {title} | {figures[0]:.4g} | {against} | {figures[1]:.4g} | {ratio:.2f} |")


if __name__ == "__main__":
    main()
