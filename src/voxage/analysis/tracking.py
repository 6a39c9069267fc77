"""Following the kind of voice through a window of speech."""

from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import numpy as np

from voxage.ages import N_CURVES
from voxage.analysis.sketches import Sketch, class_curves
from voxage.arrays import Bools, Floats, Ints
from voxage.features import encoders
from voxage.features.frames import HOP_S
from voxage.features.listening import Speech
from voxage.features.speech import find_runs
from voxage.model.storage import SHIPPED, load_classifier

_STEP_FRAMES = 8  # of the encoder's, which are 20 ms long
# What a change of voice costs, in evidence times seconds: within speech, and across a pause.
_CHANGE_COST, _PAUSED_CHANGE_COST = 2.0, 0.7
_PAUSE_FRAMES = 15  # a pause this long earns the lower cost in full


@dataclass(frozen=True)
class Stretch:
    """Part of a window that keeps to one kind of voice."""

    kind: int  # an index in `CLASSES`. It follows the voice, and is not the model's answer.
    frames: Bools  # the window's 10 ms frames that lie in it
    sketch: Sketch


def find_stretches(window: Speech) -> list[Stretch]:
    """Cut a window where its voice changes, by a Viterbi search over short steps of speech.

    Every model is tracked by the compact network, so that a model trained on a few speakers
    finds the same turns as the default one.
    """
    seconds = HOP_S * encoders.speech_weights(window.is_speech)
    runs = find_runs(seconds > 0)
    if len(runs) == 0:
        return []
    starts = np.concatenate([np.arange(first, last, _STEP_FRAMES) for first, last in runs])
    integrals = np.add.reduceat(seconds[:, None] * compact_frames(window)[:, :N_CURVES], starts)
    step_s = np.add.reduceat(seconds, starts)
    pauses = np.diff(starts, prepend=0) - np.r_[0, np.add.reduceat(seconds > 0, starts)[:-1]]
    costs = np.interp(pauses, [0, _PAUSE_FRAMES], [_CHANGE_COST, _PAUSED_CHANGE_COST])
    kinds = best_path(integrals @ class_curves(), costs)

    edges = np.r_[0, 2 * starts[1:], len(window.is_speech)]
    stretches = []
    for first, last in pairwise([*np.flatnonzero(np.diff(kinds, prepend=-1)), len(kinds)]):
        frames = np.zeros(len(window.is_speech), bool)
        frames[edges[first] : edges[last]] = True
        integral = integrals[first:last].sum(axis=0, dtype=np.float64)
        sketch = Sketch(integral, float(step_s[first:last].sum()))
        stretches.append(Stretch(int(kinds[first]), frames, sketch))
    return stretches


def compact_frames(window: Speech) -> Floats:
    """The model's own, if it has them."""
    if "compact" in window.encoded:
        return window.encoded["compact"]
    return _shipped_encoder().frames(window.at_rate(encoders.SAMPLE_RATE).samples)


def best_path(scores: Floats, change_costs: Floats) -> Ints:
    """The states with the highest sum of `scores` (n_steps, n_states), less the cost of changes."""
    totals, history = [0.0] * scores.shape[1], []
    for row, cost in zip(scores.tolist(), change_costs.tolist(), strict=True):
        changed = max(totals) - cost
        history.append((totals, changed))
        totals = [(x if x > changed else changed) + y for x, y in zip(totals, row, strict=True)]
    path = [totals.index(max(totals))]
    for totals, changed in history[:0:-1]:
        path.append(path[-1] if totals[path[-1]] >= changed else totals.index(max(totals)))
    return np.array(path[::-1])


@cache
def _shipped_encoder() -> encoders.Encoder:
    return encoders.Encoder("compact", load_classifier(SHIPPED["default"]).graphs["compact"])
