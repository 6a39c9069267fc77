"""What the student learns to predict from its teachers' frames, and how that is fitted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn

from voxage.core import ages
from voxage.core.labels import OLDEST_AGE, AgeRange
from voxage.core.parallel import track
from voxage.encoders import SAMPLE_RATE
from voxage.training.augmentation import Channels, through_channel, to_some
from voxage.training.loop import DEVICE, prefetch
from voxage.training.networks.batches import Crops, Mixture, Sampler, cells_of
from voxage.training.networks.dataset import Example
from voxage.training.networks.heads import Heads, HeadSettings, fit_heads
from voxage.training.networks.teachers import GE2E_WIDTH, Teachers
from voxage.training.networks.voice_conversion import GROWN_AGE
from voxage.training.networks.wav2vec2_graph import WIDTH

N_VOICE, N_PHONETIC, N_AGE = 116, 128, 4
IS_GROWN = ages.CELL_AGES >= GROWN_AGE
_GE2E_SHARE = 0.2  # of the teachers' evidence
_KEPT_FRAMES, _PROJECTION_CROPS = 32, 10_000
_SURE, _ADULT = 0.95, AgeRange(18, OLDEST_AGE)
# The other kinds of voice hide the signs of age.
_MIXTURE = Mixture(
    {
        "original": 0.7,
        "child": 0.1,
        "raised": 0.06,
        "resynthesised": 0.04,
        "varied": 0.04,
        "regendered": 0.05,
        "lowered": 0.01,
    },
    by_speech=0.15,
    corpus_balance=0.1,
    age_balance=0.5,
    children=1,
    ageless=0.4,
    coded=0.05,
)
_WAV2VEC2_HEAD = HeadSettings(3000, weight_decay=0.5, n_frames=16)
_GE2E_HEAD = HeadSettings(1000, weight_decay=1.0, n_frames=1)


@dataclass(frozen=True)
class TargetSettings:
    """The crops that the heads learn from."""

    mixture: Mixture = _MIXTURE
    n_batches: int = 800
    batch_size: int = 128
    augmented: float = 0.5
    wav2vec2: HeadSettings = _WAV2VEC2_HEAD
    ge2e: HeadSettings = _GE2E_HEAD


class Taught(NamedTuple):
    """The targets of a batch of crops."""

    steps: Tensor  # for each step, the phonetic directions and then those of the voice
    ages: Tensor  # for each step, what wav2vec2's head says of a grown speaker's age
    ge2e: Tensor
    evidence: Tensor


class Encoded(NamedTuple):
    """What the teachers made of many crops, with a sample of each one's spoken frames."""

    frames: Tensor
    embeddings: Tensor
    cells: Tensor
    left_out: Tensor
    speaker: Tensor


class Targets(nn.Module):
    """From the teachers' outputs to `Taught`.

    The first `N_PHONETIC` of `directions` are those in which wav2vec2's frames differ most, which
    is mostly by what is said. The next `N_VOICE` are those in which crops' means differ most.
    """

    def __init__(self, n_heads: int) -> None:
        super().__init__()
        self.wav2vec2_heads, self.ge2e_head = Heads(WIDTH, n_heads), Heads(GE2E_WIDTH, 1)
        self.centre = nn.Buffer(torch.zeros(WIDTH))
        self.directions = nn.Buffer(torch.zeros(WIDTH, N_PHONETIC + N_VOICE))
        self.ge2e_directions = nn.Buffer(torch.zeros(GE2E_WIDTH, GE2E_WIDTH))
        self.age_directions = nn.Buffer(torch.zeros(ages.N_CURVES, N_AGE))

    @torch.no_grad()
    def forward(self, frames: Tensor, embeddings: Tensor, is_speech: Tensor) -> Taught:
        by_step = _by_step(self.wav2vec2_heads.by_frame(frames))
        mean = (is_speech[:, None] @ by_step)[:, 0] / (is_speech.sum(1, keepdim=True) + 1e-3)
        return Taught(
            (_by_step(frames) - self.centre) @ self.directions,
            by_step @ self.age_directions,
            (embeddings - self.ge2e_head.centre) @ self.ge2e_directions,
            self.with_ge2e(mean, embeddings),
        )

    def with_ge2e(self, evidence: Tensor, embeddings: Tensor) -> Tensor:
        return evidence.lerp(self.ge2e_head.by_frame(embeddings), _GE2E_SHARE)


def augment(crops: Crops, samples: Tensor, noises: Tensor, share: float) -> Tensor:
    """A random channel for a share of the crops' `samples`. A codec stays the last in its line."""
    is_chosen = (torch.rand(len(samples), device=samples.device) < share) & ~crops.is_coded
    return to_some(
        samples, is_chosen, lambda some: through_channel(some, SAMPLE_RATE, noises, Channels())
    )


def encode_crops(
    sampler: Sampler, teachers: Teachers, noises: Tensor, settings: TargetSettings, seed: int
) -> Encoded:
    torch.manual_seed(seed)
    steps, parts = range(settings.n_batches), []
    batches = prefetch(lambda step: sampler.batch([seed, 0, step], settings.batch_size), steps)
    for crops in track(map(Crops.on_device, batches), "Teachers", len(steps)):
        samples = augment(crops, crops.samples.float(), noises, settings.augmented)
        frames, embeddings = teachers(samples, crops.is_speech)
        places = (crops.is_speech.repeat_interleave(2, 1) + 1e-6).multinomial(_KEPT_FRAMES, True)
        kept = frames.take_along_dim(places[..., None], 1).half()
        parts.append((kept, embeddings, crops.cells, crops.left_out, crops.speaker))
    return Encoded(*map(torch.cat, zip(*parts, strict=True)))


def fit_targets(targets: Targets, encoded: Encoded, settings: TargetSettings, prefix: Path) -> None:
    """Fit the heads and the directions. The heads' checkpoints are named after `prefix`."""
    labels = encoded.cells, encoded.left_out
    for name, heads, frames, own in (
        ("wav2vec2", targets.wav2vec2_heads, encoded.frames, settings.wav2vec2),
        ("ge2e", targets.ge2e_head, encoded.embeddings[:, None], settings.ge2e),
    ):
        fit_heads(heads, frames, *labels, own, prefix.with_suffix(f".{name}.pt"))
    with torch.no_grad():
        frames = encoded.frames[:_PROJECTION_CROPS].float()
        means, frames = frames.mean(1), frames[:, :8].flatten(0, 1)
        targets.centre.copy_(means.mean(0))
        targets.directions.copy_(
            torch.cat([_principal(frames, N_PHONETIC), _principal(means, N_VOICE)], 1)
        )
        targets.ge2e_directions.copy_(_principal(encoded.embeddings, GE2E_WIDTH))
        targets.age_directions.copy_(_age_directions(targets.wav2vec2_heads.by_frame(frames)))


@torch.no_grad()
def model_labelled_genders(targets: Targets, encoded: Encoded, n_speakers: int) -> Tensor:
    """For each speaker, 1 if the heads are sure of a woman, 2 if of a man, and otherwise 0."""
    by_crop = [
        targets.wav2vec2_heads.by_frame(x.float()).mean(1)
        for x in torch.split(encoded.frames, 1024)
    ]
    evidence = targets.with_ge2e(torch.cat(by_crop), encoded.embeddings).cpu()
    speakers = encoded.speaker.cpu()
    is_real = (speakers >= 0) & (speakers < n_speakers)
    sums = torch.zeros(n_speakers, ages.N_CURVES).index_add_(
        0, speakers[is_real], evidence[is_real]
    )
    means = sums / speakers[is_real].bincount(minlength=n_speakers).clamp(1)[:, None]
    posterior = (means @ torch.tensor(ages.curves())).softmax(1)
    woman, man = (
        posterior[:, torch.tensor(cells_of(AgeRange(GROWN_AGE, OLDEST_AGE), gender))].sum(1) > _SURE
        for gender in ("female", "male")
    )
    return woman + 2 * man


def with_genders(speakers: Sequence[Sequence[Example]], genders: Tensor) -> list[Example]:
    """The speakers' examples. Those with no label become adults of their model-labelled gender.

    They bring many microphones, and children can then be made from them too.
    """
    names = [(None, "female", "male")[code] for code in genders.tolist()]
    return [
        replace(each, age=_ADULT, gender=gender)
        if gender and not (each.age or each.gender)
        else each
        for own, gender in zip(speakers, names, strict=True)
        for each in own
    ]


def _by_step(frames: Tensor) -> Tensor:
    """From wav2vec2's frames of 20 ms to the student's steps of 40 ms."""
    return (frames[:, ::2] + frames[:, 1::2]) / 2


def _age_directions(evidence: Tensor) -> Tensor:
    """The directions of frames' evidence that most move a grown age: (`N_CURVES`, `N_AGE`).

    Along them, `evidence` has a mean variance of 1.
    """
    grown = torch.tensor(ages.curves()[:, IS_GROWN & (ages.CELL_AGES < 75)], device=DEVICE)
    curves = torch.unflatten(grown, 1, (2, -1))
    curves = (curves - curves.mean(2, keepdim=True)).flatten(1)
    directions = curves @ _axes(evidence @ curves)[1][:, :N_AGE]
    return directions / (evidence @ directions).var(0).mean().sqrt()


def _principal(rows: Tensor, n_directions: int) -> Tensor:
    """Principal axes, half whitened, so that the small ones count but do not drown the large."""
    variances, axes = _axes(rows)
    deviations = variances[:n_directions].clamp(1e-6 * float(variances[0])).sqrt()
    return axes[:, :n_directions] / (deviations * deviations.mean()).sqrt()


def _axes(rows: Tensor) -> tuple[Tensor, Tensor]:
    """The variances and axes of the rows' covariance, largest first."""
    variances, axes = torch.linalg.eigh(rows.T.cov().cpu().double())
    return variances.flip(0).to(rows), axes.flip(1).to(rows)
