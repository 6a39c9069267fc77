"""Recordings of known make-up, spliced from a corpus's clips at 16 kHz."""

from collections import defaultdict

import numpy as np

import voxage
from voxage.audio import Recording
from voxage.labels import SCHEMES
from voxage.parallel import map_over_cores

RATE = 16000
TURN_S = (3, 15)
LONGEST_GAP_S = 0.5


def read_speakers(corpus: voxage.Corpus) -> list[tuple[str, np.ndarray]]:
    """Each speaker's gender, and all their clips end to end."""
    by_speaker = defaultdict(list)
    for clip in corpus:
        if gender := SCHEMES["li2013"].gender(clip.age, clip.gender):
            by_speaker[gender, clip.speaker].append(clip)

    def join(clips):
        sounds = [np.concatenate(list(Recording(c.path).windows(RATE, 60)))[:, 0] for c in clips]
        return np.concatenate(sounds)

    sounds = map_over_cores(join, by_speaker.values())
    return [(gender, sound) for (gender, _), sound in zip(by_speaker, sounds, strict=True)]


def splice_dialogue(rng, speakers, n_turns: int) -> tuple[np.ndarray, list[tuple]]:
    """Sound, and its turns as (start_s, end_s, gender). Half the turns follow with no gap."""
    long_enough = [each for each in speakers if len(each[1]) >= TURN_S[0] * RATE]
    pieces, turns, position, previous = [], [], 0, None
    for _ in range(n_turns):
        others = [each for each in long_enough if each[0] != previous]
        previous, sound = others[rng.integers(len(others))]
        length = min(round(rng.uniform(*TURN_S) * RATE), len(sound))
        turn = sound[rng.integers(len(sound) - length + 1) :][:length]
        gap = np.zeros(round(max(rng.uniform(-1, 1), 0) * LONGEST_GAP_S * RATE), np.float32)
        pieces += [turn / turn.std() * 0.05 * 10 ** (rng.uniform(-5, 5) / 20), gap]
        turns.append((position / RATE, (position + length) / RATE, previous))
        position += length + len(gap)
    return np.concatenate(pieces), turns
