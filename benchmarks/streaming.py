"""How right a stream's running estimate is, by the speech so far, through a telephone.

    python benchmarks/streaming.py CORPORA [--on dev]
    python benchmarks/streaming.py --cpu AUDIO...

Each clip of a youth or an adult is sent through 300-3400 Hz and G.711, in 20 ms chunks. A row
takes the last estimate that rests on at most that much speech, of the clips that hold as much.

`--cpu` instead compares CPU time: each recording as 20 ms packets of G.711, and as a G.711 file.
"""

import argparse
import io
import time
from functools import partial
from pathlib import Path

import numpy as np
import soundfile

import voxage
from voxage.audio import TELEPHONE_RATE, Recording, TelephoneRecording
from voxage.core.labels import GENDER_OF, SCHEMES, AgeEstimate
from voxage.core.metrics import AgeScores
from voxage.core.parallel import map_over_cores
from voxage.report.text import markdown_table

SPEECH_S = (0.5, 1, 2, 5, 10)
CHUNK = TELEPHONE_RATE // 50


def estimates_by_speech(model: voxage.Model, clip) -> dict[float, voxage.Record]:
    samples = next(TelephoneRecording(clip.path).windows(TELEPHONE_RATE, 60))[:, 0]
    stream, found = model.stream(TELEPHONE_RATE), {}
    for start in range(0, len(samples), CHUNK):
        before, now = stream.estimate, stream.feed(samples[start : start + CHUNK])
        found = {s: before for s in SPEECH_S if now.speech_s > s} | found
        if len(found) == len(SPEECH_S):
            break
    return found


def row_of(answers: list[tuple]) -> list[str]:
    def leans_right(gender, record):
        odds = [p * (1 if GENDER_OF[c] == gender else -1) for c, p in record.items() if c != "C"]
        return sum(odds) > 0

    genders = np.array([clip.gender for clip, _ in answers])
    two_way = np.array([leans_right(c.gender, r.probabilities or {}) for c, r in answers])
    is_right = np.array([clip.gender == record.gender for clip, record in answers])
    is_sure = np.array([bool(record.confident) for _, record in answers])
    ages = [r.age and AgeEstimate(r.age, r.age_low, r.age_high) for _, r in answers]
    recalls = [np.mean([x[genders == g].mean() for g in set(genders)]) for x in (two_way, is_right)]
    return [
        str(len(answers)),
        *(f"{100 * share:.1f}" for share in (*recalls, is_sure.mean())),
        f"{100 * is_right[is_sure].mean():.1f}" if is_sure.any() else "-",
        f"{AgeScores.measure([clip.age for clip, _ in answers], ages).mean_error:.1f}",
    ]


def compare_cpu(model: voxage.Model, paths: list[Path]) -> str:
    """They take turns on each recording, so that a busy machine slows them alike."""

    def stream(codes: bytes, interval_s: float | None) -> None:
        stream = model.stream(TELEPHONE_RATE, encoding="mulaw", interval_s=interval_s)
        for start in range(0, len(codes), CHUNK):
            stream.feed(codes[start : start + CHUNK])
        stream.finish()

    ways = {
        "File": lambda wav, _: model.predict(wav),
        "Stream": lambda _, codes: stream(codes, None),
        "Stream, `interval_s=0.25`": lambda _, codes: stream(codes, 0.25),
        "Stream, `interval_s=2`": lambda _, codes: stream(codes, 2),
    }
    model.predict(voxage.EXAMPLE)
    cpu_s, audio_s = dict.fromkeys(ways, 0.0), 0.0
    for path in paths:
        samples = np.vstack(list(Recording(path).windows(TELEPHONE_RATE, 60))).mean(axis=1)
        soundfile.write(file := io.BytesIO(), samples, TELEPHONE_RATE, "ULAW", format="WAV")
        wav, audio_s = file.getvalue(), audio_s + len(samples) / TELEPHONE_RATE
        for name, work in ways.items():
            started = time.process_time()
            work(wav, wav[-len(samples) :])
            cpu_s[name] += time.process_time() - started
    rows = [[k, f"{1000 * x / audio_s:.2f}", f"{x / cpu_s['File']:.1f}"] for k, x in cpu_s.items()]
    return markdown_table(["Input", "CPU, in ms a second", "Times the file's"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpora", type=Path, nargs="?")
    parser.add_argument("--cpu", type=Path, nargs="+", metavar="AUDIO")
    parser.add_argument("--on", choices=["dev", "test"], default="test")
    arguments = parser.parse_args()
    if arguments.cpu:
        print(compare_cpu(voxage.load(), arguments.cpu))
        return
    if not arguments.corpora:
        parser.error("give CORPORA or --cpu.")
    corpus, gender = (
        voxage.read_corpus(arguments.corpora / f"{arguments.on}.csv"),
        SCHEMES["li2013"].gender,
    )
    clips = list(
        {c.speaker: c for c in corpus if gender(c.age, c.gender) in ("female", "male")}.values()
    )
    found = list(map_over_cores(partial(estimates_by_speech, voxage.load()), clips))
    answers = {
        s: [(c, x[s]) for c, x in zip(clips, found, strict=True) if s in x] for s in SPEECH_S
    }
    header = [
        "Speech",
        "Speakers",
        "Female or male",
        "With child",
        "Confident",
        "Right if confident",
    ]
    rows = [[f"{s} s", *row_of(each)] for s, each in answers.items() if each]
    print(markdown_table([*header, "MAE"], rows))


if __name__ == "__main__":
    main()
