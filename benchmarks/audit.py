"""The precision and recall of `corpus audit`, on speakers that the model did not train on.

    python benchmarks/audit.py CORPORA UNSEEN.csv [--model large] [--speakers N]

Each clip is decoded once. Then each kind of fault is planted in 5% of the speakers, by itself,
several times over. A finding about any other speaker counts as wrong, though some of those labels
really are. Last, ten boys of speechocean762 get back the ages that the corpus lists for them.

`--speakers` instead times the comparison of that many speakers of two clips each. They are those of
`dev.csv` over and over, each time with the numbers of their embeddings in another order.
"""

import argparse
import resource
import time
from collections import Counter, defaultdict
from dataclasses import replace
from itertools import cycle, pairwise
from pathlib import Path

import numpy as np
from msgspec import structs

import voxage
from voxage.core.labels import AgeRange
from voxage.evaluation.audit import DEFAULT_MIN_PROBABILITY, audit_voices, find_voices
from voxage.inference.clustering import Embeddings
from voxage.report.text import markdown_table

SHARE, N_PLANTINGS = 0.05, 10
YEARS_OFF = 20
BOYS_CLIPS = 3  # of each speaker of `train.csv`, to save time
DOUBTED, LISTED = AgeRange(10, 19), AgeRange(10, 12)


def relabelled(clips: list, **labels) -> list:
    return [(replace(clip, **labels), voices) for clip, voices in clips]


def choose(rng, speakers: dict, is_fit) -> list[str]:
    """5% of the speakers, from those whose first clip and number of clips are fit."""
    fit = [name for name, clips in speakers.items() if is_fit(clips[0][0], len(clips))]
    return rng.permutation(fit)[: round(SHARE * len(speakers))].tolist()


def swap_genders(rng, speakers: dict) -> set:
    names = choose(rng, speakers, lambda clip, _: clip.gender in ("female", "male"))
    for name in names:
        other = "male" if speakers[name][0][0].gender == "female" else "female"
        speakers[name] = relabelled(speakers[name], gender=other)
    return {frozenset([name]) for name in names}


def move_ages(rng, speakers: dict) -> set:
    """To the age of another speaker, who is at least 20 years older or younger."""
    ages = [clips[0][0].age for clips in speakers.values() if is_aged(clips[0][0])]
    names = choose(rng, speakers, lambda clip, _: is_aged(clip))
    for name in names:
        own = speakers[name][0][0].age
        far = [age for age in ages if max(age.low - own.high, own.low - age.high) >= YEARS_OFF]
        speakers[name] = relabelled(speakers[name], age=far[rng.integers(len(far))])
    return {frozenset([name]) for name in names}


def is_aged(clip: voxage.Clip) -> bool:
    return bool(clip.age) and clip.age.high - clip.age.low <= YEARS_OFF


def join_people(rng, speakers: dict) -> set:
    """Each takes the clips of another speaker of the same corpus, whose id is then gone."""
    names = choose(rng, speakers, lambda *_: True)
    for name in names:
        first = speakers[name][0][0]
        others = [
            other
            for other, clips in speakers.items()
            if other not in names and clips[0][0].columns["corpus"] == first.columns["corpus"]
        ]
        taken = speakers.pop(rng.choice(others))
        labels = {"speaker": name, "age": first.age, "gender": first.gender}
        speakers[name] = speakers[name] + relabelled(taken, **labels)
    return {frozenset([name]) for name in names}


def split_people(rng, speakers: dict) -> set:
    """Half of each one's clips get a new id, and keep their labels."""
    names = choose(rng, speakers, lambda _, n_clips: n_clips > 1)
    for name in names:
        clips = [speakers[name][i] for i in rng.permutation(len(speakers[name]))]
        speakers[name] = clips[::2]
        speakers[f"{name}b"] = relabelled(clips[1::2], speaker=f"{name}b")
    return {frozenset([name, f"{name}b"]) for name in names}


FAULTS = {
    "gender": swap_genders,
    "age": move_ages,
    "two_people": join_people,
    "two_ids": split_people,
}


def by_speaker(clips: list) -> dict[str, list]:
    speakers = defaultdict(list)
    for clip, voices in clips:
        if voices:
            speakers[clip.speaker].append((clip, voices))
    return dict(speakers)


def trials(classifier, speakers: dict, kind: str) -> tuple[np.ndarray, np.ndarray, int]:
    """Every finding's probability and whether it was planted, likeliest first; and the plants."""
    rng, found, n_planted = np.random.default_rng(0), [], 0
    for _ in range(N_PLANTINGS):
        planted = FAULTS[kind](rng, changed := dict(speakers))
        clips = (clip for each in changed.values() for clip in each)
        n_planted += len(planted)
        found += [
            (each.probability, frozenset({each.speaker, each.other_speaker} - {None}) in planted)
            for each in audit_voices(classifier, clips, 0)
            if each.kind == kind
        ]
    probabilities, is_planted = np.array(sorted(found, key=lambda each: -each[0])).T
    return probabilities, is_planted, n_planted


def row_of(classifier, name: str, speakers: dict, kind: str) -> list[str]:
    probabilities, is_planted, n_planted = trials(classifier, speakers, kind)
    hits = is_planted.cumsum()
    precisions, recalls = hits / np.arange(1, len(hits) + 1), hits / n_planted
    last = np.flatnonzero(probabilities >= DEFAULT_MIN_PROBABILITY).max(initial=0)
    figures = [precisions[last], recalls[last], precisions[recalls >= 0.9].max(initial=0)]
    return [name, f"`{kind}`", *(f"{100 * x:.0f}" if x else "-" for x in figures)]


def boys_table(classifier, train: voxage.Corpus, dev_clips: list) -> str:
    corpus, n_seen = train.where("corpus", "speechocean762"), Counter()
    is_kept = [n_seen.update([x.speaker]) or n_seen[x.speaker] <= BOYS_CLIPS for x in corpus]
    parts = {
        "`train.csv`": list(find_voices(classifier, corpus.subset(np.array(is_kept)))),
        "`dev.csv`": [each for each in dev_clips if each[0].columns["corpus"] == "speechocean762"],
    }
    clips = [
        (replace(clip, age=LISTED) if clip.age == DOUBTED else clip, voices)
        for part in parts.values()
        for clip, voices in part
    ]
    findings = audit_voices(classifier, clips, DEFAULT_MIN_PROBABILITY)
    flagged, rows = {each.speaker for each in findings if each.kind == "age"}, []
    for name, part in parts.items():
        boys = {clip.speaker for clip, _ in part if clip.age == DOUBTED}
        others = {clip.speaker for clip, _ in part} - boys
        counts = map(len, (boys, boys & flagged, others, others & flagged))
        rows.append([name, *map(str, counts)])
    return markdown_table(["Part", "Boys", "Boys found", "Other speakers", "Others found"], rows)


def time_comparison(classifier, clips: list, n_speakers: int) -> str:
    rng, spoken = np.random.default_rng(0), [(c, v[0]) for c, v in clips if v and c.speaker]
    pairs = [(a, b) for a, b in pairwise(spoken) if a[0].speaker == b[0].speaker]

    def copies():
        for number, pair in zip(range(n_speakers), cycle(pairs)):
            order = rng.permutation(pair[0][1].embedding.sums.shape[1])
            for clip, voice in pair:
                embedding = Embeddings(voice.embedding.sums[:, order], voice.embedding.seconds)
                yield (
                    replace(clip, speaker=str(number)),
                    [structs.replace(voice, embedding=embedding)],
                )

    start = time.perf_counter()
    audit_voices(classifier, copies(), DEFAULT_MIN_PROBABILITY)
    peak_mib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return f"{time.perf_counter() - start:.0f} s, peak memory {peak_mib:.0f} MiB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpora", type=Path)
    parser.add_argument("unseen", type=Path)
    parser.add_argument("--model", default="default")
    parser.add_argument("--speakers", type=int)
    arguments = parser.parse_args()
    classifier = voxage.load(arguments.model).classifier
    paths = {"`dev.csv`": arguments.corpora / "dev.csv", "`unseen.csv`": arguments.unseen}
    sets = {x: list(find_voices(classifier, voxage.read_corpus(path))) for x, path in paths.items()}
    if arguments.speakers:
        print(time_comparison(classifier, sets["`dev.csv`"], arguments.speakers))
        return
    rows = [
        row_of(classifier, name, by_speaker(clips), kind)
        for name, clips in sets.items()
        for kind in FAULTS
    ]
    print(markdown_table(["Set", "Kind", "Precision", "Recall", "Precision at 90% recall"], rows))
    train = voxage.read_corpus(arguments.corpora / "train.csv")
    print(f"\n{boys_table(classifier, train, sets['`dev.csv`'])}")


if __name__ == "__main__":
    main()
