"""Every feature through every interface, on three sizes of input; then the peers.

    python benchmarks/everything.py CORPORA [--only predict,stream,peers]

The clips are a thousand of `train.csv`, a third each as they are (Opus), as MP3 at 44.1 kHz and as
G.711 WAV. The hour is a 16 kHz FLAC file of clips end to end; features that need labels get it as
a manifest of its parts. The command is timed as a whole process, and Python and the server once
the model is loaded. Training starts from a cold cache. It needs Linux.
"""

import argparse
import csv
import os
import random
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from itertools import accumulate, takewhile
from pathlib import Path

import soundfile
from measuring import Cost, in_mixed_formats, measure, voxage_command, write_long_file

import voxage
from voxage.model.recipe import BUILT_IN

HERE = Path(__file__).parent
N_CLIPS, HOUR_S = 1000, 3600
LABELLED = ("annotate", "audit", "sample", "evaluate", "train", "enroll")
INTERFACES = {
    **dict.fromkeys(["predict", "segment"], ("command", "Python", "HTTP")),
    **dict.fromkeys(["known", "embed", "survey"], ("command", "Python")),
    "stream": ("Python", "WebSocket"),
    **dict.fromkeys(LABELLED, ("command", "Python")),
}
COMMANDS = {"known": "predict --known", "audit": "corpus audit", "sample": "corpus sample"}


@dataclass(frozen=True)
class Size:
    name: str
    audio: Path
    labelled: Path
    seconds: float


def make_inputs(corpora: Path, folder: Path) -> list[Size]:
    def write_manifest(name: str, rows: list[tuple]) -> Path:
        with (folder / name).open("w", newline="") as file:
            table = csv.writer(file)
            table.writerow(["path", "start", "end", "speaker", "age", "gender"])
            for (path, *times), clip in zip(rows, clips, strict=False):
                table.writerow([path, *times, *map(clip.columns.get, ("speaker", "age", "gender"))])
        return folder / name

    clips = random.Random(8).sample(list(voxage.read_corpus(corpora / "train.csv")), N_CLIPS)
    files = in_mixed_formats([clip.path for clip in clips], folder)
    lengths_s = [soundfile.info(clip.path).duration for clip in clips]
    hour = write_long_file([clip.path for clip in clips], HOUR_S, folder / "hour.flac")
    edges_s = [0, *takewhile(lambda end: end <= HOUR_S, accumulate(lengths_s))]
    parts = [(hour, *edges_s[i : i + 2]) for i in range(len(edges_s) - 1)]
    many = write_manifest("many.csv", [(file, "", "") for file in files])
    return [
        Size("One clip", files[0], write_manifest("one.csv", [(files[0], "", "")]), lengths_s[0]),
        Size("1,000 clips", many, many, sum(lengths_s)),
        Size("One hour", hour, write_manifest("hour.csv", parts), HOUR_S),
    ]


def run_feature(feature: str, setting: str, interface: str, size: Size, folder: Path) -> Cost:
    """`setting` is a recipe to train, or a model to enroll in."""
    source = size.labelled if feature in LABELLED else size.audio
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"VOXAGE_CACHE": cache}
        if interface == "command":
            options = {
                "train": ["--recipe", setting, "-o", folder / f"{setting}.voxage"],
                "enroll": ["--model", setting, "-o", folder / "enrolled.voxage"],
                "annotate": ["-o", Path(cache) / "annotated.csv"],
                "sample": ["--balance", "gender", "-o", Path(cache) / "sample.csv"],
            }
            words = COMMANDS.get(feature, feature).split()
            words += [f"agent={voxage.EXAMPLE}"] * (feature == "known")
            command = voxage_command(*words, source, *options.get(feature, []))
            return measure(command, env=environment)
        arguments = [HERE / "interfaces.py", feature, interface, source, *filter(None, [setting])]
        cost = measure([sys.executable, *map(str, arguments)], env=environment)
    return Cost(float(cost.printed), cost.peak_mib, cost.most_threads, "")


def print_features(
    features: list[str], sizes: list[Size], sparse_model: Path, folder: Path
) -> None:
    settings = {"train": BUILT_IN, "enroll": [str(sparse_model)]}
    runs = [
        (feature, setting, interface)
        for feature in features
        for setting in settings.get(feature, [""])
        for interface in INTERFACES[feature]
    ]
    most_threads = 0
    for size in sizes:
        print(f"\n### {size.name}\n")
        print(f"| Feature | Interface | Seconds | Times real time | Peak MiB |\n{'| --- ' * 5}|")
        for feature, setting, interface in runs:
            if feature in ("audit", "sample", "train") and size is sizes[0]:  # they need a corpus
                continue
            cost = run_feature(feature, setting, interface, size, folder)
            row = [
                f"`{COMMANDS.get(feature, feature)}`"
                + (f", `{setting}`" if feature == "train" else ""),
                interface,
                f"{cost.seconds:.{2 if cost.seconds < 10 else 3}g}",
                f"{size.seconds / cost.seconds:,.0f}",
                f"{cost.peak_mib:.0f}",
            ]
            print(f"| {' | '.join(row)} |", flush=True)
            if interface in ("command", "Python") and cost.seconds > 2:
                most_threads = max(most_threads, cost.most_threads)
    print(f"\nThreads running at once, at the 95th percentile of any run: {most_threads}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpora", type=Path, help="the folder of the manifests")
    parser.add_argument("--only", default=",".join([*INTERFACES, "peers"]))
    arguments = parser.parse_args()
    corpora, wanted = arguments.corpora, arguments.only.split(",")
    with tempfile.TemporaryDirectory() as name:
        folder, sparse_model = Path(name), Path(name) / "sparse.voxage"
        sizes = make_inputs(corpora, folder)
        if {"enroll", "peers"} & set(wanted):
            print("## Training li2013 on all of train.csv", flush=True)
            command = [sys.executable, HERE / "training.py", corpora, "-o", sparse_model]
            print(measure(list(map(str, command))).printed.splitlines()[-1])
        print("\n## Features", flush=True)
        print_features([x for x in INTERFACES if x in wanted], sizes, sparse_model, folder)
        peers = {
            "end_to_end": [corpora],
            "sparse_solver": [sparse_model],
        }
        peers |= dict.fromkeys(["speech_detection", "em", "features"], (corpora,))
        for script, its_arguments in peers.items() if "peers" in wanted else ():
            print(f"\n## {script}.py", flush=True)
            subprocess.run([sys.executable, HERE / f"{script}.py", *its_arguments], check=True)


if __name__ == "__main__":
    main()
