"""What the student learns beyond the teacher's frames: the speaker, whatever their manner.

Labels alone would be learned by heart, so they only nudge a student that is already distilled.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from voxage import ages
from voxage.arrays import Bools, Floats, Ints
from voxage.labels import SCHEMES
from voxage.training.networks.head import HeadSettings, keeps_age, label_takes
from voxage.training.networks.takes import Take

_KIND_SHARES = {"clean": 1, "degraded": 1, "shifted": 0.5, "restyled": 2}
_OPENING_FRAMES = 40  # a live call needs the gender from this little
_WRONG_GENDERS, _WRONG_AGES = 0.01, 0.001  # floors on a label's likelihood, since some are wrong
_HALF_WEIGHT_FRAMES = 15


@dataclass(frozen=True)
class Coach:
    """The labels and speakers' means. All but `log_cell_shares` have a row for each lesson.

    Attributes
    ----------
    evidence : the teacher's, averaged over all of the speaker's clean takes.
    cells : those that the labels allow; all of them if the take has lost its labels.
    shares : how often to draw it. Small corpora and rare ages count more than in distillation.
    log_cell_shares : of each cell among the labels that are drawn.
    """

    evidence: Floats
    cells: Bools
    shares: Floats
    log_cell_shares: Floats

    @classmethod
    def of(cls, takes: Sequence[Take], own_evidence: Floats, shares: Floats) -> "Coach":
        labelled, their_cells, _ = label_takes(takes, HeadSettings())
        cells_of = dict(zip(map(id, labelled), their_cells, strict=True))
        cells = np.array(
            [cells_of.get(id(take), np.ones(len(ages.CELL_AGES), bool)) for take in takes]
        )
        corpora = np.unique([t.clip.cells.get("corpus", "") for t in takes], return_inverse=True)[1]
        shares = shares / np.bincount(corpora, shares)[corpora] ** 0.5
        is_known = ~cells.all(axis=1)
        known = cells[is_known]
        density = known @ ages.smoothed_shares(known, shares[is_known]) / known.sum(axis=1)
        shares[is_known] /= (density / np.average(density, weights=shares[is_known])) ** 0.25
        shares *= [_KIND_SHARES[take.kind] for take in takes]
        log_cell_shares = np.log(ages.smoothed_shares(known, shares[is_known]))
        return cls(_by_speaker(takes, own_evidence), cells, shares / shares.sum(), log_cell_shares)

    def losses(self, evidence: Tensor, is_speech: Tensor, rows: Ints) -> Tensor:
        """From the student's evidence, of shape (batch, n_frames, `ages.N_CURVES`)."""

        def tensor(array: Floats | Bools) -> Tensor:
            return torch.tensor(array, dtype=torch.float32, device=evidence.device)

        def pooled(frames: slice) -> tuple[Tensor, Tensor]:
            n_spoken = is_speech[:, frames].sum(1)
            total = (evidence * is_speech[..., None])[:, frames].sum(1)
            return total / (n_spoken[:, None] + 1e-3), n_spoken / (n_spoken + _HALF_WEIGHT_FRAMES)

        def surprise(mean: Tensor, weights: Tensor, allowed: Bools, floor: float) -> Tensor:
            posterior = (mean @ tensor(ages.curves()) + tensor(self.log_cell_shares)).softmax(1)
            return -(((posterior * tensor(allowed)).sum(1) + floor).log() * weights).mean()

        (mean, weights), opening = pooled(slice(None)), pooled(slice(_OPENING_FRAMES))
        genders = self.cells[rows] @ _gender_cells().T @ _gender_cells()
        return torch.stack(
            [
                0.5 * ((mean - tensor(self.evidence[rows])).square().mean(1) * weights).mean(),
                surprise(mean, weights, genders, _WRONG_GENDERS),
                0.5 * surprise(*opening, genders, _WRONG_GENDERS),
                0.35 * surprise(mean, weights, self.cells[rows], _WRONG_AGES),
            ]
        )


def _by_speaker(takes: Sequence[Take], own: Floats) -> Floats:
    """A take whose speed has made a new voice keeps its own evidence."""
    clean: dict[str | None, list[int]] = defaultdict(list)
    for row, take in enumerate(takes):
        clean[take.clip.speaker] += [row] if take.kind == "clean" else []
    n_spoken = np.array([len(take.spoken) for take in takes])
    means = {s: np.average(own[rows], 0, n_spoken[rows]) for s, rows in clean.items() if rows}
    return np.array(
        [
            means.get(t.clip.speaker, x) if keeps_age(t) else x
            for t, x in zip(takes, own, strict=True)
        ]
    )


def _gender_cells() -> Bools:
    """The cells of children, of females and of males."""
    is_child = SCHEMES["li2013"].first_ages[0] > ages.CELL_AGES
    return np.array([is_child, ~is_child & ~ages.CELL_IS_MALE, ~is_child & ages.CELL_IS_MALE])
