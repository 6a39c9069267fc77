"""The model card's tables for a shipped model, with 95% intervals from resampling speakers.

    python benchmarks/accuracy.py CORPORA [--model large]

The model was calibrated on `dev.csv`, so figures there are cross-fitted by speaker. Telephone
audio is simulated: 300-3400 Hz and G.711.
"""

import argparse
import tempfile
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from pathlib import Path

import numpy as np
import soundfile

import voxage
from voxage.audio import TELEPHONE_RATE, Recording, TelephoneRecording
from voxage.cache import Cache
from voxage.features.pitch import track_pitch
from voxage.labels import AGE_GROUPS, GENDER_OF, GENDERS
from voxage.metrics import AgeErrors, Scores, score_tasks
from voxage.model.calibration import Trials
from voxage.model.fusion import cross_fit
from voxage.model.hearing import hear_corpus
from voxage.model.priors import log_prior
from voxage.model.trainer import label_clips, speakers_of
from voxage.parallel import map_over_cores
from voxage.report.text import markdown_table

N_RESAMPLES = 200
FEWEST_SPEAKERS = 15  # for a language to get a row
SPEECH_S = {"under 2 s": (0, 2), "2 to 4 s": (2, 4), "over 4 s": (4, np.inf)}


@dataclass(frozen=True)
class Answer:
    clip: object
    speech_s: float
    balanced: str | None  # the winning class under each prior
    default: str | None
    years: object


def through_the_line(corpus: voxage.Corpus, folder: Path) -> voxage.Corpus:
    def transmit(clip):
        path = folder / f"{corpus.source.stem}-{clip.row}.wav"
        samples = np.concatenate(list(TelephoneRecording(clip.path).windows(TELEPHONE_RATE, 60)))
        soundfile.write(path, samples / (2 * np.abs(samples).max()), TELEPHONE_RATE)
        return replace(clip, path=path)

    return voxage.Corpus(corpus.source, tuple(map_over_cores(transmit, corpus)))


def answer(classifier, corpus: voxage.Corpus, folder: Path, *, is_dev: bool) -> list[list[Answer]]:
    """The answers to the clips as they are, and through a telephone."""
    outcomes, store = classifier.outcomes, Cache.from_environment()
    clips = hear_corpus(corpus, classifier.extractor, store)
    clips += hear_corpus(through_the_line(corpus, folder), classifier.extractor, store)
    scores = np.full((len(clips), len(classifier.subsystem_names), len(outcomes.cells)), np.nan)
    for row, each in enumerate(clips):
        if each.windows:
            scores[row] = reduce(add, map(classifier.weigh, each.windows)).scores
    labels = label_clips(clips, outcomes.scheme, outcomes.classes)
    labels[len(corpus) :] = -1  # telephone clips are scored, and never tuned on
    allowed = np.array([outcomes.allowed(each.clip.age, each.clip.gender) for each in clips])
    speech_s = np.array([each.speech_s for each in clips])
    trials = Trials(outcomes, scores, speech_s, labels, allowed, speakers_of(clips))
    method, seed = classifier.recipe.fusion.method, classifier.recipe.seed
    evidence = (cross_fit(trials, method, seed) if is_dev else classifier.fusion.apply(trials))[
        :, 0
    ]

    prior = log_prior("population", outcomes.classes)
    columns = outcomes.winners(evidence), outcomes.winners(evidence + prior[outcomes.class_of])
    years = map(outcomes.age, outcomes.posterior(evidence, prior))
    answers = list(map(Answer, (each.clip for each in clips), speech_s, *columns, years))
    return [answers[: len(corpus)], answers[len(corpus) :]]


def measure(scheme, answers: list[Answer]) -> list[float]:
    labels = [(each.clip.age, each.clip.gender) for each in answers]
    scores = Scores(
        score_tasks(scheme, labels, [each.balanced for each in answers]),
        AgeErrors.measure([age for age, _ in labels], [each.years for each in answers]),
    )
    widths = [each.years.high - each.years.low for each in answers if each.years]
    years = (
        [scores.years.mean_error, scores.years.coverage, np.mean(widths)]
        if scores.years
        else [None] * 3
    )
    return [*(each.ua for each in scores.tasks.values()), *years]


def row_of(scheme, name: str, answers: list[Answer]) -> list[str]:
    by_speaker = {}
    for each in answers:
        by_speaker.setdefault(each.clip.speaker, []).append(each)
    groups, rng = list(by_speaker.values()), np.random.default_rng(0)
    draws = rng.integers(len(groups), size=(N_RESAMPLES, len(groups)))
    resampled = np.array(
        [measure(scheme, [a for i in draw for a in groups[i]]) for draw in draws], float
    )
    cells = [name, str(len(groups))]
    for figure, spread in zip(measure(scheme, answers), resampled.T, strict=True):
        low, high = np.nanpercentile(spread, [2.5, 97.5]) if figure is not None else (0, 0)
        cells.append("-" if figure is None else f"{figure:.1f} ({low:.1f}-{high:.1f})")
    return cells


def print_table(scheme, title: str, subsets: dict[str, list[Answer]]) -> None:
    header = [title, "Speakers", "7-class UA", "Age UA", "Gender UA", "Error", "Covers", "Width"]
    rows = [row_of(scheme, name, answers) for name, answers in subsets.items() if answers]
    print(markdown_table(header, rows), end="\n\n", flush=True)


def breakdown(scheme, dev: list[Answer]) -> dict[str, list[Answer]]:
    def where(keep):
        return [each for each in dev if keep(each)]

    subsets = {
        g: where(lambda a, g=g: scheme.age_group(a.clip.age, a.clip.gender) == g)
        for g in AGE_GROUPS
    }
    for gender in GENDERS[1:]:
        subsets[gender] = where(lambda a, g=gender: scheme.gender(a.clip.age, a.clip.gender) == g)
    for language in sorted({each.clip.cells["language"] for each in dev}):
        answers = where(lambda a, language=language: a.clip.cells["language"] == language)
        if len({each.clip.speaker for each in answers}) >= FEWEST_SPEAKERS:
            subsets[f"language `{language}`"] = answers
    for name, (low, high) in SPEECH_S.items():
        subsets[f"speech {name}"] = where(lambda a, low=low, high=high: low <= a.speech_s < high)
    return subsets


def print_raised_voices(acted: list[Answer]) -> None:
    """The corpus names no emotions, so each actor's highest-pitched clips stand for arousal."""

    def median_hz(each: Answer) -> float:
        f0_hz = track_pitch(
            next(Recording(each.clip.path).windows(8000, 20))[:, 0].copy(), 8000
        ).f0_hz
        return np.median(f0_hz[f0_hz > 0]) if f0_hz.any() else 0

    pitches, speakers = (
        np.array([median_hz(a) for a in acted]),
        np.array([a.clip.speaker for a in acted]),
    )
    is_raised = pitches >= [np.percentile(pitches[speakers == each], 75) for each in speakers]
    heard = np.array([GENDER_OF.get(each.default, "none") for each in acted])
    is_man = np.array([each.clip.gender == "male" for each in acted])
    for name, chosen in [("highest quarter by pitch", is_raised), ("the rest", ~is_raised)]:
        print(
            f"CREMA-D, {name}: {np.sum(heard[chosen] == 'child')} of {chosen.sum()} clips called a "
            f"child; {np.sum(heard[chosen & is_man] == 'female')} of {np.sum(chosen & is_man)} by "
            f"men called female"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpora", type=Path, help="the folder that holds dev.csv and test.csv")
    parser.add_argument("--model", default="default")
    arguments = parser.parse_args()
    classifier = voxage.load(arguments.model).classifier
    scheme, sets = classifier.outcomes.scheme, {}
    with tempfile.TemporaryDirectory() as folder:
        dev, test = (
            voxage.read_corpus(arguments.corpora / f"{name}.csv") for name in ("dev", "test")
        )
        sets["dev"] = answer(classifier, dev, Path(folder), is_dev=True)
        for name in ("accentarchive", "hillenbrand"):
            sets[name] = answer(classifier, test.where("corpus", name), Path(folder), is_dev=False)
    channels = {
        f"{name}{channel}": answers
        for name, both in sets.items()
        for channel, answers in zip(["", ", telephone"], both, strict=True)
    }
    print_table(scheme, "Set", channels)
    print_table(scheme, "Part of dev", breakdown(scheme, sets["dev"][0]))
    print_raised_voices([each for each in sets["dev"][0] if each.clip.cells["corpus"] == "cremad"])


if __name__ == "__main__":
    main()
