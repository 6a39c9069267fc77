"""Training the student. The teachers label fresh voices at every step, so it never runs out."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch import Tensor

from voxage.training.loop import DEVICE, Losses, Schedule, fit, prefetch
from voxage.training.networks.batches import Crops, Mixture, Sampler, label_log_shares
from voxage.training.networks.objective import LossWeights, Objective
from voxage.training.networks.targets import Targets, Taught, augment
from voxage.training.networks.teachers import Teachers

_WEIGHT_DECAY = 0.1
_INTERRUPTION_STEPS, _INTERRUPTION_DB = (6, 70), (-12, 5)
_MIXTURE = Mixture(
    {
        "original": 0.3,
        "warped": 0.16,
        "varied": 0.12,
        "regendered": 0.06,
        "child": 0.2,
        "raised_child": 0.12,
        "raised": 0.1,
        "shouted": 0.025,
        "lowered": 0.06,
        "resynthesised": 0.02,
        "sung": 0.01,
        "whispered": 0.02,
    },
    by_speech=0.5,
    corpus_balance=0.35,
    age_balance=0.35,
    children=1.5,
    ageless=0.8,
)


@dataclass(frozen=True)
class StudentSettings:
    """Each step adds `n_fresh` crops to a pool, and trains on `batch_size` from it.

    The teachers cost more than the student, so a crop is used several times, in new channels.
    It leaves the pool after `pool_steps`.
    """

    mixture: Mixture = _MIXTURE
    weights: LossWeights = field(default_factory=LossWeights)
    n_steps: int = 24_000
    learning_rate: float = 2.5e-3
    batch_size: int = 768
    n_fresh: int = 96
    pool_steps: int = 100
    augmented: float = 0.75
    interrupted: float = 0.24  # by a second speaker, who in two cases of three overlaps the first


def distil(
    objective: Objective,
    sampler: Sampler,
    teachers: Teachers,
    targets: Targets,
    noises: Tensor,
    settings: StudentSettings,
    seed: int,
    checkpoint: Path,
) -> None:
    """Train `objective` in place, from the checkpoint if there is one."""
    n_fresh, pool_steps = settings.n_fresh, settings.pool_steps

    def losses_of(steps: range) -> Iterator[Losses]:
        # The pool of a step is made of the batches from its own number on.
        numbers = range(steps.start, steps.stop + pool_steps - 1)
        batches = prefetch(lambda number: sampler.batch([seed, 1, number], n_fresh), numbers)
        pool: list[Tensor] = []
        for number, fresh in zip(numbers, map(Crops.on_device, batches), strict=True):
            outputs = teachers(fresh.samples.float(), fresh.is_speech)
            fields = [*fresh, *targets(*outputs, fresh.is_speech)]
            pool = pool or [each.new_empty(pool_steps, *each.shape) for each in fields]
            for kept, each in zip(pool, fields, strict=True):
                kept[number % pool_steps] = each
            if (step := number - pool_steps + 1) < steps.start:
                continue
            if step == 0:
                cells = Crops(*pool[: len(fresh)]).cells.flatten(0, 1)
                objective.log_shares.copy_(label_log_shares(cells))
            torch.manual_seed(hash((seed, step)))
            rows = torch.randint(pool_steps * n_fresh, (settings.batch_size,), device=DEVICE)
            drawn = [each.flatten(0, 1)[rows] for each in pool]
            crops, is_overlap = interrupt(Crops(*drawn[: len(fresh)]), settings.interrupted)
            crops = crops._replace(
                samples=augment(crops, crops.samples, noises, settings.augmented)
            )
            losses = objective(crops, Taught(*drawn[len(fresh) :]), is_overlap)
            yield {name: getattr(settings.weights, name) * loss for name, loss in losses.items()}

    schedule = Schedule(settings.n_steps, settings.learning_rate, decay_share=0.7)
    fit(objective, _optimisers(objective), losses_of, schedule, checkpoint)


def interrupt(crops: Crops, share: float) -> tuple[Crops, Tensor]:
    """Let the next crop's speaker take a turn in a share of the crops, or talk over it.

    Returns the crops, whose `is_speech` leaves that stretch out, and where both speak at once.
    """
    n_crops, n_steps = crops.is_speech.shape
    chance, start, length, level = torch.rand(4, n_crops, 1, device=crops.samples.device)
    length = _INTERRUPTION_STEPS[0] + length * (_INTERRUPTION_STEPS[1] - _INTERRUPTION_STEPS[0])
    distances = (torch.arange(n_steps, device=chance.device) - start * n_steps).abs()
    is_inside = (distances < length / 2) & (chance < share)
    is_turn = is_inside & (chance < share / 3)
    gain = 10 ** ((_INTERRUPTION_DB[0] + level * (_INTERRUPTION_DB[1] - _INTERRUPTION_DB[0])) / 20)

    def faded(gains: Tensor) -> Tensor:
        size = crops.samples.shape[1]
        return torch.nn.functional.interpolate(gains[:, None].float(), size, mode="linear")[:, 0]

    samples = crops.samples * faded(~is_turn) + crops.samples.roll(1, 0) * faded(is_inside * gain)
    is_overlap = (is_inside & ~is_turn) * crops.is_speech * crops.is_speech.roll(1, 0)
    return crops._replace(samples=samples, is_speech=crops.is_speech * ~is_inside), is_overlap


def _optimisers(objective: Objective) -> list[torch.optim.Optimizer]:
    """Muon for the blocks' matrices, where it needs far fewer steps than AdamW."""
    student = objective.student
    inner = torch.nn.ModuleList(
        [student.early, student.merge, student.blocks, student.hidden, student.overlap_blocks]
    )
    matrices = {each: None for each in inner.parameters() if each.ndim == 2}
    others = [each for each in objective.parameters() if each not in matrices]
    return [
        torch.optim.Muon(
            list(matrices), weight_decay=_WEIGHT_DECAY, adjust_lr_fn="match_rms_adamw"
        ),
        torch.optim.AdamW(others, betas=(0.9, 0.98), weight_decay=0, fused=True),
    ]
