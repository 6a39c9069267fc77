"""Labelled examples: speech or none, over any background, through any channel.

They are mixed once, and stored as features in shards, so that an epoch costs no mixing.
"""

import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor

from voxage.audio.frames import FRAMES_PER_S
from voxage.core.arrays import Bools, Floats
from voxage.core.files import written_whole
from voxage.features.speech import N_BANDS, SAMPLE_RATE, fill_last_step, find_runs, vad_features
from voxage.training.augmentation import (
    Channels,
    change_speed,
    suppress_noise,
    through_codec,
    through_room,
    time_stretch,
)
from voxage.training.speech_detector.sources import (
    Sources,
    frame_levels_db,
    label_by_energy,
    to_peak_of_1,
)
from voxage.training.speech_detector.synthesis import LENGTH_S, N_SAMPLES, log_uniform, steady_noise

N_FRAMES = LENGTH_S * FRAMES_PER_S
_HOP = SAMPLE_RATE // FRAMES_PER_S
_SHORTEST_CLIP = 25  # frames
_LONGEST_WORD = 120  # frames
_CODECS = ["g711", "g711", "alaw", "alaw", "g726", "g723", "opus"]


_EXAMPLE = np.dtype(
    [
        ("features", np.float16, (N_FRAMES, N_BANDS + 1)),
        ("labels", bool, N_FRAMES),
        ("present", bool, N_FRAMES),  # False past the end of a short example.
    ]
)

Shard = NDArray[Any]  # Of `_EXAMPLE` records.


def load_dataset(
    sources: Sources, folder: Path, n_shards: int, shard_size: int, *, seed: int
) -> list[Shard]:
    """Map the shards in `folder` into memory, first mixing any that are missing."""
    paths = [folder / f"examples-{number:03}.npy" for number in range(n_shards)]
    for number, path in enumerate(paths):
        if not path.exists():
            logging.info("Mixing shard %d of %d", number + 1, n_shards)
            shard = _mix_shard(np.random.default_rng([seed, 2, number]), sources, shard_size)
            with written_whole(path) as file:
                np.save(file, shard)
    return [np.load(path, mmap_mode="r") for path in paths]


def _mix_shard(rng: Generator, sources: Sources, n_examples: int) -> Shard:
    torch.manual_seed(rng.integers(2**63))  # for the rooms
    shard = np.zeros(n_examples, _EXAMPLE)
    for example in shard:
        samples, labels = mix_example(rng, sources)
        features = fill_last_step(vad_features(samples))
        example["features"][: len(features)] = features
        example["labels"][: len(features)] = fill_last_step(labels)
        example["present"][: len(features)] = True
    return shard


def mix_example(rng: Generator, sources: Sources) -> tuple[Floats, Bools]:
    """At most `N_FRAMES` whole frames of audio, and which of them are speech."""
    if rng.random() < 0.5:
        samples, labels = _speech_example(rng, sources)
        loud = labels
    else:
        samples, labels = _non_speech_example(rng, sources), np.zeros(N_FRAMES, bool)
        loud = label_by_energy(frame_levels_db(samples))
    if rng.random() < 0.3:
        start, end = _tight_span(rng, loud)
        samples, labels = samples[start * _HOP : end * _HOP], labels[start:end]
        if rng.random() < 0.25:  # Some corpora fill their clips out with digital silence.
            before = int(rng.integers(N_FRAMES - len(labels) + 1) * rng.integers(2))
            samples, labels = (
                _cut(samples, -before * _HOP, N_SAMPLES),
                _cut(labels, -before, N_FRAMES) > 0,
            )
    return _through_line(rng, samples), labels


def _tight_span(rng: Generator, loud: Bools) -> tuple[int, int]:
    """The frames of a clip that was cut at, or just inside, the edges of its loud stretches."""
    runs = find_runs(loud if loud.any() else ~loud)
    first, last = np.sort(rng.integers(len(runs), size=2))
    margins = rng.integers(-4, rng.choice([3, 25], 2))
    start = int(np.clip(runs[first, 0] - margins[0], 0, N_FRAMES - _SHORTEST_CLIP))
    end = min(runs[last, 1] + margins[1], start + int(log_uniform(rng, 60, 2 * N_FRAMES)))
    return start, int(np.clip(end, start + _SHORTEST_CLIP, N_FRAMES))


def _speech_example(rng: Generator, sources: Sources) -> tuple[Floats, Bools]:
    pools = [sources.speech, sources.raised, sources.sung, sources.whispered]
    clip = pools[rng.choice(len(pools), p=[0.56, 0.33, 0.05, 0.06])].draw(rng)
    if rng.random() < 0.5:
        clip = change_speed(clip, SAMPLE_RATE, log_uniform(rng, 0.85, 1.2))
    is_word = len(clip) < _LONGEST_WORD * _HOP
    in_words = is_word or rng.random() < 0.17
    voice, labels = (_words if in_words and not is_word else _sentence)(rng, clip)
    voice = _through_room(voice, 0.3)
    if rng.random() < 0.12:
        voice = _soft_clip(rng, voice)
    voice /= _rms(voice[labels.repeat(_HOP)] if labels.any() else voice)
    if rng.random() < 0.5:
        voice += _line_noise(rng) * _gain(rng, 3, 45)
    if rng.random() < 0.45:
        # A word alone, under music as loud as itself, would only teach the network to guess.
        voice += _background(rng, sources) * _gain(rng, 10 if in_words else 3, 30)
    if rng.random() < 0.06:
        for start in rng.integers(N_SAMPLES - 40, size=rng.integers(1, 8)):
            click = rng.standard_normal(rng.integers(1, 40)) * log_uniform(rng, 5, 300)
            voice[start : start + len(click)] += click
    return voice, labels


def _non_speech_example(rng: Generator, sources: Sources) -> Floats:
    if rng.random() < 0.04:
        return _line_noise(rng) * (rng.random() < 0.9)
    samples = _background(rng, sources)
    # Whatever is done to speech is done here too, or it would become a sign of speech.
    if rng.random() < 0.2:
        samples *= _excerpts(rng)
    if rng.random() < 0.25:
        samples += _background(rng, sources) * _gain(rng, 0, 25)
    if rng.random() < 0.45:
        samples += _line_noise(rng) * _gain(rng, 3, 45)
    return samples


def _sentence(rng: Generator, clip: Floats) -> tuple[Floats, Bools]:
    labels = label_by_energy(frame_levels_db(clip))
    start = int(rng.integers(-N_FRAMES // 3, max(len(labels) - 2 * N_FRAMES // 3, 10)))
    return _cut(clip, start * _HOP, N_SAMPLES), _cut(labels, start, N_FRAMES) > 0


def _words(rng: Generator, clip: Floats) -> tuple[Floats, Bools]:
    """One syllable or word alone, or a string of them, cut from running speech."""
    levels_db = frame_levels_db(clip)
    spoken = label_by_energy(levels_db)
    voice, labels = np.zeros(N_SAMPLES, np.float32), np.zeros(N_FRAMES, bool)
    start, longest_gap = int(rng.integers(150)), int(rng.choice([30, 100, 1000]))
    while spoken.any():
        word, word_labels = _word(rng, clip, levels_db, spoken)
        if start + len(word_labels) >= N_FRAMES:
            break
        voice[start * _HOP :][: len(word)] = word
        labels[start : start + len(word_labels)] = word_labels
        start += len(word_labels) + int(rng.integers(10, longest_gap))
    return voice, labels


def _word(rng: Generator, clip: Floats, levels_db: Floats, spoken: Bools) -> tuple[Floats, Bools]:
    """The audio between the quietest frames on either side of a loud one."""
    centre = rng.choice(np.flatnonzero(spoken & (levels_db >= np.quantile(levels_db[spoken], 0.7))))
    before = np.clip(centre - np.arange(10, rng.integers(18, 35)), 0, None)
    after = np.clip(centre + np.arange(12, rng.integers(22, 45)), None, len(spoken) - 1)
    start, end = before[levels_db[before].argmin()], after[levels_db[after].argmin()]
    word, labels = clip[start * _HOP : end * _HOP], spoken[start:end]
    ramp = np.minimum(np.arange(len(word), dtype=np.float32) / (2 * _HOP), 1)
    word = word * ramp * ramp[::-1]
    if rng.random() < 0.35:  # Words said alone are drawn out.
        factor = rng.uniform(1.2, 1.9)
        labels = labels[(np.arange(int(len(labels) * factor)) / factor).astype(int)]
        word = time_stretch(word, SAMPLE_RATE, factor)[: len(labels) * _HOP]
    return word, labels


def _background(rng: Generator, sources: Sources) -> Floats:
    """Music or noise of unit power."""
    pools = [sources.noise, sources.calls, sources.effects]
    pools += [sources.music, sources.rendered, sources.synthetic]
    pool = pools[rng.choice(len(pools), p=[0.22, 0.2, 0.05, 0.15, 0.2, 0.18])]
    clip = pool.draw(rng)
    if pool is sources.noise or pool is sources.calls:
        clip = _vary(rng, clip)
    if rng.random() < 0.75:
        clip = change_speed(clip, SAMPLE_RATE, log_uniform(rng, 0.75, 1.35))
    if len(clip) < N_SAMPLES and rng.random() < 0.6:
        clip = np.resize(np.pad(clip, (0, int(rng.integers(SAMPLE_RATE // 2)))), N_SAMPLES)
    spare = len(clip) - N_SAMPLES
    start = int(rng.integers(min(spare, 0), max(spare, 0) + 1))
    samples = _through_room(_cut(clip, start, N_SAMPLES), 0.25)
    if rng.random() < 0.12:
        samples = _soft_clip(rng, samples)
    return samples / _rms(samples)


def _vary(rng: Generator, clip: Floats) -> Floats:
    """Make a new cry or bark of an old one: there are too few to learn from as they are."""
    if rng.random() < 0.15:
        clip = clip[::-1].copy()
    if rng.random() < 0.4:
        clip = time_stretch(clip, SAMPLE_RATE, log_uniform(rng, 0.6, 1.6))
    return (
        change_speed(clip, SAMPLE_RATE, log_uniform(rng, 0.75, 1.2)) if rng.random() < 0.5 else clip
    )


def _through_room(samples: Floats, room_share: float) -> Floats:
    """A random microphone, and perhaps a random room."""
    channels = Channels(room=room_share, decay_s=(0.1, 1.1), reverberation=(0.1, 1.4))
    return _alone(lambda batch: through_room(batch, SAMPLE_RATE, channels), samples)


def _alone(effect: Callable[[Tensor], Tensor], samples: Floats) -> Floats:
    """One example through a filter of batches."""
    filtered: Floats = effect(torch.tensor(samples[None], dtype=torch.float32))[0].numpy()
    # Rounding leaves a ghost of the signal in what should be digital silence.
    filtered[np.abs(filtered) < 1e-6 * np.abs(filtered).max()] = 0
    return filtered


def _soft_clip(rng: Generator, samples: Floats) -> Floats:
    """Round off the peaks, as a microphone does when it is shouted into."""
    clipped: Floats = np.tanh(to_peak_of_1(samples) * log_uniform(rng, 1, 8))
    return clipped


def _through_line(rng: Generator, samples: Floats) -> Floats:
    """Perhaps clip a signal, suppress its noise, quantise it coarsely, or send it down a line."""
    if rng.random() < 0.08:
        samples = np.clip(to_peak_of_1(samples) * log_uniform(rng, 1.5, 8), -1, 1)
    if rng.random() < 0.25:
        samples = _alone(partial(suppress_noise, sample_rate=SAMPLE_RATE), samples)
    samples = to_peak_of_1(samples) * log_uniform(rng, 0.03, 0.9)
    if rng.random() < 0.25:
        return through_codec(rng, samples, SAMPLE_RATE, _CODECS)
    if rng.random() < 0.5:
        samples = np.round(samples * int(rng.choice([2**9, 2**12, 2**15, 2**15])))
    return samples


def _line_noise(rng: Generator) -> Floats:
    noise = _through_room(steady_noise(rng), 0)
    return noise / _rms(noise)


def _excerpts(rng: Generator) -> Floats:
    """An envelope that lets through a few stretches, as short as words or longer."""
    envelope = np.zeros(N_SAMPLES, np.float32)
    for start in rng.integers(N_SAMPLES - SAMPLE_RATE // 2, size=rng.integers(1, 5)):
        ramp = np.minimum(np.arange(int(log_uniform(rng, 0.2, 2) * SAMPLE_RATE)) / (2 * _HOP), 1)
        envelope = np.maximum(envelope, _cut(ramp * ramp[::-1], -start, N_SAMPLES))
    return envelope


def _cut(values: Floats | Bools, start: int, length: int) -> Floats:
    """`values[start : start + length]`, with zeros beyond either end."""
    cut = np.zeros(length, np.float32)
    inside = values[max(start, 0) : max(start + length, 0)]
    cut[max(-start, 0) :][: len(inside)] = inside
    return cut


def _gain(rng: Generator, least_db: float, most_db: float) -> float:
    """A random attenuation, as a factor."""
    return float(10 ** (-rng.uniform(least_db, most_db) / 20))


def _rms(samples: Floats) -> float:
    return float(samples.std()) + 1e-9
