"""The clips of `train.csv` on the local cores, and on the tests' Ray cluster of two nodes.

python -m benchmarks.cluster CORPORA
"""

import argparse
import time
from pathlib import Path

import voxage
from tests.batch.ray_cluster import two_nodes


def times_real_time(model: voxage.Model, paths: list[Path], ray: str | None) -> float:
    list(model.predict_many(paths[:200], ray=ray))  # which starts the workers
    start = time.perf_counter()
    seconds = {each.source: each.duration_s for each in model.predict_many(paths, ray=ray)}
    return sum(seconds.values()) / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpora", type=Path, help="the folder that holds train.csv")
    corpus = voxage.read_corpus(parser.parse_args().corpora / "train.csv")
    model, paths = voxage.load(), [clip.path for clip in corpus]
    print("| Run on | Times real time |\n| --- | --- |")
    print(f"| Local cores | {times_real_time(model, paths, None):,.0f} |")
    with two_nodes() as cluster:
        cluster.connect()
        print(f"| Ray | {times_real_time(model, paths, cluster.address):,.0f} |")


if __name__ == "__main__":
    main()
