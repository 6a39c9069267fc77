"""Time and peak memory of loading a large manifest in each format.

    python benchmarks/manifests.py [--rows N] [--formats csv parquet jsonl xlsx]

Each is read by a fresh process, whose imports count.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

MEASURE = """
import re, sys, time
start = time.perf_counter()
import voxage
corpus = voxage.read_corpus(sys.argv[1])
loaded, cpu_s = time.perf_counter(), time.process_time()
n_clips = sum(1 for _ in corpus)
listed = time.perf_counter()
peak_kb = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
print(f"{n_clips} rows: loaded in {loaded - start:.1f} s ({cpu_s:.1f} s of CPU), every clip made "
      f"in {listed - loaded:.1f} s more, peak memory {peak_kb / 1024:.0f} MB")
"""
WRITERS = {
    "csv": pl.DataFrame.write_csv,
    "parquet": pl.DataFrame.write_parquet,
    "jsonl": pl.DataFrame.write_ndjson,
    "xlsx": lambda table, path: table.to_pandas().to_excel(path, index=False),
}


def make_table(n_rows: int) -> pl.DataFrame:
    """Twenty clips a speaker, each a different part of a different file."""
    rng, speakers = np.random.default_rng(0), np.arange(n_rows) // 20
    starts = rng.uniform(0, 3600, n_rows).round(3)
    return pl.DataFrame(
        {
            "path": [f"audio/{speaker:06}/{n:08}.flac" for n, speaker in enumerate(speakers)],
            "speaker": [f"speaker-{speaker}" for speaker in speakers],
            "age": 5 + speakers % 83,
            "gender": np.where(speakers % 2, "female", "male"),
            "start": starts,
            "end": (starts + rng.uniform(1, 20, n_rows)).round(3),
        }
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--formats", nargs="+", choices=WRITERS, default=list(WRITERS)[:3])
    arguments = parser.parse_args()
    table = make_table(arguments.rows)
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.formats:
            WRITERS[name](table, path := Path(folder, f"clips.{name}"))
            print(f"{name:8}", end="", flush=True)
            subprocess.run([sys.executable, "-c", MEASURE, path], check=True)


if __name__ == "__main__":
    main()
