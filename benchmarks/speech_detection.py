"""Accuracy and speed of the speech detector beside Silero VAD, on one core.

    pip install silero-vad praat-parselmouth
    python benchmarks/speech_detection.py CORPORA --unseen unseen.csv

A clip counts when any of it is called speech. Silero runs with its default settings, both frame by
frame at 8 kHz and through its faster sequence model, which takes 16 kHz only. Decoding and
resampling are not timed; everything else is, in CPU time.
"""

import argparse
import csv
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import parselmouth
import silero_vad
import soxr
import torch
from threadpoolctl import threadpool_limits

from voxage.audio import Recording, through_telephone
from voxage.features.speech import SAMPLE_RATE
from voxage.features.windows import detect_speech

WIDE_RATE = 16000


@dataclass
class Detector:
    name: str
    sample_rate: int
    finds_speech: Callable[[np.ndarray], bool]
    audio_s: float = 0
    cpu_s: float = 0

    def judge(self, wide: np.ndarray) -> bool:
        samples = soxr.resample(wide, WIDE_RATE, self.sample_rate)
        started = time.process_time()
        accepted = self.finds_speech(samples)
        self.cpu_s += time.process_time() - started
        self.audio_s += len(samples) / self.sample_rate
        return bool(accepted)


def load_detectors() -> list[Detector]:
    by_frame = silero_vad.load_silero_vad(onnx=True)
    by_sequence = silero_vad.load_silero_vad(sequence=True)
    find_by_frame = partial(silero_vad.get_speech_timestamps, sampling_rate=SAMPLE_RATE)
    find_by_sequence = silero_vad.get_speech_timestamps_sequence
    detectors = [
        Detector("voxage", WIDE_RATE, lambda x: detect_speech(x, WIDE_RATE).is_speech.any()),
        Detector("Silero, 8 kHz", SAMPLE_RATE, lambda x: find_by_frame(torch.tensor(x), by_frame)),
        Detector("Silero, 16 kHz sequence", WIDE_RATE, lambda x: find_by_sequence(x, by_sequence)),
    ]
    for detector in detectors:  # Loading is not part of the speed.
        detector.finds_speech(np.zeros(detector.sample_rate, np.float32))
    return detectors


def pieces(path: Path, piece_s: float = 20) -> list[np.ndarray]:
    return [window.mean(axis=1) for window in Recording(path).windows(WIDE_RATE, piece_s)]


def listed(manifest: Path) -> Iterator[tuple[dict[str, str], np.ndarray]]:
    with manifest.open(newline="", encoding="utf-8") as file:
        for row in csv.DictReader(file):
            yield row, pieces(manifest.parent / row["path"])[0]


def by_telephone(wide: np.ndarray) -> np.ndarray:
    return soxr.resample(through_telephone(wide, WIDE_RATE, "g711"), SAMPLE_RATE, WIDE_RATE)


def with_noise(wide: np.ndarray, snr_db: float, rng: np.random.Generator) -> np.ndarray:
    return wide + rng.standard_normal(len(wide), np.float32) * wide.std() * 10 ** (-snr_db / 20)


def is_child(age: str) -> bool:
    oldest = age.split("-")[-1]
    return oldest.isdigit() and int(oldest) <= 13


def speech_cases(manifest: Path) -> Iterator[tuple[list[str], np.ndarray]]:
    """Clips, each with the rows of the table that it counts in."""
    rng, name = np.random.default_rng(0), f"`{manifest.name}`"
    for row, clip in listed(manifest):
        yield [name] + [f"{name}, children"] * is_child(row["age"]), clip
        yield [f"{name}, G.711 telephone"], by_telephone(clip)
        yield [f"{name}, white noise at 5 dB SNR"], with_noise(clip, 5, rng)


def unseen_cases(manifest: Path) -> Iterator[tuple[list[str], np.ndarray]]:
    name = f"`{manifest.name}`"
    for row, clip in listed(manifest):
        yield [name] + [f"{name}, children"] * is_child(row["age"]), clip


def raised_cases(manifest: Path) -> Iterator[tuple[list[str], np.ndarray]]:
    """Voices raised by Praat, whose artefacts are not those of the training examples."""
    for _, clip in islice(listed(manifest), 0, None, 4):
        sound = parselmouth.Sound(clip[: 5 * WIDE_RATE].astype(np.float64), WIDE_RATE)
        raised = parselmouth.praat.call(sound, "Change gender", 75, 600, 1.15, 450, 1, 1)
        yield [f"`{manifest.name}`, 5 s raised to 450 Hz"], raised.values[0].astype(np.float32)


def prompt_words(folder: Path) -> Iterator[np.ndarray]:
    """Digits and letters that were never trimmed or compressed."""
    paths = [*folder.glob("*/digits/*.wav"), *folder.glob("*/letters/*.wav")]
    for path in sorted({path.resolve() for path in paths}):  # Debian links `en` to its voice
        yield pieces(path)[0]


def tight_cases(folder: Path) -> Iterator[tuple[list[str], np.ndarray]]:
    for word in prompt_words(folder):
        loud = np.flatnonzero(np.abs(word) > 0.1 * np.abs(word).max())
        yield ["One prompt word, cut tightly"], word[loud[0] : loud[-1]]


def word_cases(folder: Path) -> Iterator[tuple[list[str], np.ndarray]]:
    rng = np.random.default_rng(0)
    for word in prompt_words(folder):
        line = rng.standard_normal(20 * WIDE_RATE, np.float32)
        line *= word.std() / 10
        line[rng.integers(len(line) - len(word)) :][: len(word)] += word
        yield ["One prompt word in 20 s of noise, 20 dB SNR"], line


def other_cases(corpora: Path, hold_music: Path) -> Iterator[tuple[list[str], np.ndarray]]:
    for _, clip in listed(corpora / "noise-test.csv"):
        yield ["`noise-test.csv`"], clip
    for track in sorted(hold_music.glob("*.wav")):
        for piece in pieces(track, 10):
            if len(piece) == 10 * WIDE_RATE:
                yield ["Hold music, 10 s pieces"], piece
                yield ["Hold music, 10 s pieces, G.711 telephone"], by_telephone(piece)
        for window in pieces(track):
            yield ["Hold music, whole tracks in 20 s windows"], window


def print_rows(cases: Iterator[tuple[list[str], np.ndarray]], detectors: list[Detector]) -> None:
    totals, accepted = Counter(), Counter()
    for rows, clip in cases:
        totals.update(rows)
        for detector in detectors:
            if detector.judge(clip):
                accepted.update((row, detector.name) for row in rows)
    for row, total in sorted(totals.items()):
        counts = [accepted[row, detector.name] for detector in detectors]
        print_row(row, total, *(f"{count / total:.1%} ({count})" for count in counts))


def print_row(*values: object) -> None:
    print("|", " | ".join(map(str, values)), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpora", type=Path, help="folder of dev.csv, test.csv, noise-test.csv")
    parser.add_argument("--unseen", type=Path, help="manifest of speech from other corpora")
    parser.add_argument("--hold-music", type=Path, default="/usr/share/asterisk/moh")
    parser.add_argument("--prompts", type=Path, default="/usr/share/asterisk/sounds")
    args = parser.parse_args()
    detectors = load_detectors()
    print_row("Taken for speech", "Clips", *(detector.name for detector in detectors))
    print_row(*["---"] * (2 + len(detectors)))
    with threadpool_limits(1):
        print_rows(speech_cases(args.corpora / "dev.csv"), detectors)
        print_rows(speech_cases(args.corpora / "test.csv"), detectors)
        if args.unseen:
            print_rows(unseen_cases(args.unseen), detectors)
        print_rows(raised_cases(args.corpora / "test.csv"), detectors)
        print_rows(tight_cases(args.prompts), detectors)
        print_rows(word_cases(args.prompts), detectors)
        print_rows(other_cases(args.corpora, args.hold_music), detectors)
    print_row("Speed, times real time", "", *(f"{d.audio_s / d.cpu_s:,.0f}" for d in detectors))


if __name__ == "__main__":
    main()
