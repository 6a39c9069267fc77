"""Small corpora, made by playing the two synthetic voices at different speeds."""

import io
from pathlib import Path

import numpy as np
import soundfile
import soxr
from msgspec.structs import replace

from voxage.model.recipe import read_recipe

DATA = Path(__file__).parent / "data"
MAN, WOMAN = DATA / "man.flac", DATA / "woman.flac"
RATE = 16000
# Voice, speed, age and gender.
KINDS = {
    "C": (WOMAN, 1.35, "8", "female"),
    "AF": (WOMAN, 1.0, "30-39", "female"),
    "AM": (MAN, 1.05, "thirties", "male"),
    "SM": (MAN, 0.82, "70", "male"),
}


def samples_of(path):
    return soundfile.read(path, dtype="float32")[0]


def encoded(samples, rate=RATE, **settings):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, **{"format": "WAV"} | settings)
    return file.getvalue()


def write_corpus(folder, n_speakers, seed, kinds=KINDS):
    """A manifest with `n_speakers` in each class, and two clips a speaker."""
    rng, rows = np.random.default_rng(seed), ["path,speaker,age,gender"]
    for label, (voice, speed, age, gender) in kinds.items():
        for number in range(n_speakers):
            speaker = f"person-{seed}-{label}-{number}"
            sound = soxr.resample(samples_of(voice), RATE * speed * rng.uniform(0.97, 1.03), RATE)
            for take in range(2):
                clip = sound[rng.integers(len(sound) - 3 * RATE) :][: 3 * RATE]
                clip = clip + rng.normal(0, 0.001, len(clip))
                soundfile.write(folder / f"{speaker}-{take}.wav", clip, RATE)
                rows.append(f"{speaker}-{take}.wav,{speaker},{age},{gender}")
    (folder / "clips.csv").write_text("\n".join(rows) + "\n")
    return folder / "clips.csv"


def small_recipe(name, **changes):
    recipe = read_recipe(name)
    return replace(recipe, ubm=replace(recipe.ubm, components=16), **changes)


def rewrite(manifest, target, change):
    """A copy of a manifest with absolute paths, whose rows have been through `change`."""
    header, *rows = manifest.read_text().splitlines()
    target.write_text("\n".join([header, *change([f"{manifest.parent}/{row}" for row in rows])]))
    return target
