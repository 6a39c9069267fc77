"""The head over the teacher's frames: the part that learns most from labels.

Each frame gives its own evidence, as weights of `ages.curves`, and an utterance's is their mean.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from voxage import ages
from voxage.arrays import Bools, Floats
from voxage.corpus.speakers import number_speakers
from voxage.labels import SCHEMES, AgeRange
from voxage.progress import track
from voxage.training.networks.takes import CHILD_SPEED, Take, is_young_woman

_SAME_AGE_SPEEDS = (0.94, 1.06)
_SCHOOL_AGE = AgeRange(6, 13)


@dataclass(frozen=True)
class HeadSettings:
    hidden: int = 384
    steps: int = 1200
    batch: int = 128
    frames: int = 32  # drawn from each take
    learning_rate: float = 2e-3
    weight_decay: float = 1.0
    dropout: float = 0.3
    channel_noise: float = 0.25
    made_children: float = 0.15  # the weight of a sped-up woman, beside a real child's


class Head(nn.Module):
    def __init__(self, centre: Tensor, spread: Tensor, settings: HeadSettings) -> None:
        super().__init__()
        self.centre, self.spread = nn.Buffer(centre), nn.Buffer(spread)
        self.hidden = nn.Linear(len(centre), settings.hidden)
        self.dropout = nn.Dropout1d(settings.dropout)
        self.output = nn.Linear(settings.hidden, ages.N_CURVES)

    def forward(self, frames: Tensor) -> Tensor:
        """From (batch, n_frames, 768) to (batch, n_frames, N_CURVES)."""
        hidden = self.hidden((frames - self.centre) / self.spread).relu()
        evidence: Tensor = self.output(self.dropout(hidden.transpose(1, 2)).transpose(1, 2))
        return evidence


def keeps_age(take: Take) -> bool:
    return _SAME_AGE_SPEEDS[0] <= take.speed <= _SAME_AGE_SPEEDS[1]


def label_takes(takes: Sequence[Take], settings: HeadSettings) -> tuple[list[Take], Bools, Floats]:
    """The takes that keep a label, the cells that it allows, and their weights."""
    kept, cells, discounts = [], [], []
    for take in takes:
        age, gender, discount = take.clip.age, take.clip.gender, 1.0
        if not keeps_age(take):
            is_childlike = is_young_woman(take.clip) and take.speed >= CHILD_SPEED
            if not (is_childlike and settings.made_children):
                continue
            age, gender, discount = _SCHOOL_AGE, None, settings.made_children
        kept.append(take)
        cells.append(ages.cells_of(age, gender, SCHEMES["li2013"]))
        discounts.append(discount)
    names = [f"{take.clip.speaker} {d}" for take, d in zip(kept, discounts, strict=True)]
    weights = ages.label_weights(np.array(cells), number_speakers(names)) * discounts
    return kept, np.array(cells), weights / weights.sum()


def fit_head(takes: Sequence[Take], settings: HeadSettings, seed: int) -> Head:
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    takes, cells, weights = label_takes(takes, settings)
    log_shares = torch.tensor(np.log(ages.smoothed_shares(cells, weights))).float()
    curves, excluded = torch.tensor(ages.curves()), torch.tensor(~cells)

    def draw_frames(rows: Sequence[int]) -> Tensor:
        drawn = [takes[i].teacher[rng.choice(takes[i].spoken, settings.frames)] for i in rows]
        return torch.from_numpy(np.stack(drawn)).float()

    sample = draw_frames(rng.integers(len(takes), size=2000).tolist()).flatten(0, 1)
    head = Head(sample.mean(0), sample.std(0), settings)
    channels = _channel_shifts(takes)
    optimiser = torch.optim.AdamW(head.parameters(), weight_decay=settings.weight_decay)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, settings.learning_rate, settings.steps, pct_start=0.1
    )
    for _ in track(range(settings.steps), "Head", settings.steps):
        rows = rng.choice(len(takes), settings.batch, p=weights).tolist()
        shifts = channels[torch.randint(len(channels), (2, len(rows), 1))]
        frames = draw_frames(rows) + settings.channel_noise * (shifts[0] - shifts[1])
        with torch.autocast("cpu", torch.bfloat16):
            evidence = head(frames)
        logits = evidence.float().mean(1) @ curves + log_shares
        allowed = logits.masked_fill(excluded[rows], -torch.inf)
        loss = (logits.logsumexp(1) - allowed.logsumexp(1)).mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
    return head.eval()


def _channel_shifts(takes: Sequence[Take]) -> Tensor:
    """How a speaker's mean frame moves when their sound is degraded: (n_shifts, 768).

    Adding these to other speakers' frames stands in for passes of the slow teacher.
    """
    clean: dict[str | None, list[Floats]] = {}
    for take in takes:
        if take.kind == "clean":
            clean.setdefault(take.clip.speaker, []).append(take.mean_frame)
    shifts = [
        take.mean_frame - np.mean(clean[take.clip.speaker], axis=0)
        for take in takes
        if take.kind == "degraded" and take.clip.speaker in clean
    ]
    return torch.tensor(np.array(shifts))
