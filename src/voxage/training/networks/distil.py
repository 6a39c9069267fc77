"""Teaching the student to give, from degraded sound, what the teacher gives from clean."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from voxage.ages import N_CURVES
from voxage.arrays import Floats, Ints
from voxage.features.encoders.log_mel import log_mel
from voxage.features.encoders.wav2vec2 import HOP_SAMPLES
from voxage.files import written_whole
from voxage.progress import track
from voxage.training.networks.coaching import Coach
from voxage.training.networks.degrade import degrade
from voxage.training.networks.head import Head
from voxage.training.networks.student import Student
from voxage.training.networks.takes import Take
from voxage.training.networks.targets import N_SOUND, VOICE, Projection

_BATCH, _CROP_FRAMES = 24, 110
_CLEAN_SHARE = 0.2
_WEIGHT_DECAY = 0.05
_WARM_UP_STEPS, _COOLING_SHARE = 100, 0.6
_CHECKPOINT_STEPS = 100
# Of each of `_losses`. Those on the teacher's evidence count less, as it errs with the manner.
_KEPT_WHEN_COACHED = (1, 1, 0.7, 1, 0.2)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Lesson:
    """A take's sound, and for each frame its targets and whether it is speech."""

    samples: Floats
    targets: Floats
    is_speech: Floats
    is_degraded: bool

    @property
    def mean_evidence(self) -> Floats:
        return self.is_speech @ self.targets[:, :N_CURVES] / float(self.is_speech.sum())


@dataclass(frozen=True)
class Course:
    lessons: Sequence[Lesson]
    shares: Floats  # how often to draw each
    coach: Coach | None = None


def make_course(takes: Sequence[Take], head: Head, projection: Projection, coached: bool) -> Course:
    """Speakers with many takes count less than in proportion."""
    takes = [take for take in takes if len(take.spoken) >= 25]
    directions = torch.tensor(np.concatenate([projection.voice, projection.sound], axis=1))
    lessons = []
    for take in takes:
        frames = torch.from_numpy(take.teacher).float()
        with torch.no_grad():
            projected = (frames - torch.tensor(projection.centre)) @ directions
            targets = torch.cat([head(frames[None])[0], projected], dim=1).half().numpy()
        is_speech = np.zeros(len(targets), np.float32)
        is_speech[take.spoken] = 1
        lessons.append(Lesson(take.samples, targets, is_speech, take.kind == "degraded"))
    n_takes = Counter(take.clip.speaker for take in takes)
    shares = np.array([len(take.spoken) / n_takes[take.clip.speaker] ** 0.3 for take in takes])
    shares *= [0.4 if lesson.is_degraded else 1 for lesson in lessons]
    if not coached:
        return Course(lessons, shares / shares.sum())
    coach = Coach.of(takes, np.array([lesson.mean_evidence for lesson in lessons]), shares)
    return Course(lessons, coach.shares, coach)


def new_student(seed: int) -> Student:
    torch.manual_seed(seed)
    return Student(VOICE.stop + N_SOUND)


def distil(
    student: Student,
    course: Course,
    noises: Sequence[Floats],
    *,
    n_steps: int,
    learning_rate: float,
    seed: int,
    checkpoint: Path,
) -> Student:
    """Train the student, from the checkpoint if there is one. Each step has its own seed."""
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    student = student.to(device)
    optimisers, first_step = _optimisers(student), 0
    parts: list[torch.nn.Module | torch.optim.Optimizer] = [student, *optimisers]
    if checkpoint.exists():
        first_step, states = torch.load(checkpoint, map_location=device)
        for part, state in zip(parts, states, strict=True):
            part.load_state_dict(state)

    recent = []
    for step in track(range(first_step, n_steps), "Student", n_steps - first_step):
        rows, batch = _draw_batch(np.random.default_rng([seed, step]), course, noises)
        features, targets, is_speech = (torch.from_numpy(each).to(device) for each in batch)
        with torch.autocast(device.type, torch.bfloat16):
            predictions = student(features)
        losses = _losses(predictions.float() - targets, is_speech)
        if course.coach:
            coached = course.coach.losses(predictions[..., :N_CURVES].float(), is_speech, rows)
            losses = torch.cat([losses * losses.new_tensor(_KEPT_WHEN_COACHED), coached])
        losses.sum().backward()  # type: ignore[no-untyped-call]
        torch.nn.utils.clip_grad_norm_(student.parameters(), 5)
        rate = min((step + 1) / _WARM_UP_STEPS, (1 - step / n_steps) / _COOLING_SHARE, 1)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = learning_rate * rate
            optimiser.step()
            optimiser.zero_grad()
        recent.append(losses.tolist())
        if (step + 1) % _CHECKPOINT_STEPS == 0 or step + 1 == n_steps:
            with written_whole(checkpoint) as file:
                torch.save((step + 1, [part.state_dict() for part in parts]), file)
            log.info("Step %d: losses %s", step + 1, np.mean(recent, axis=0).round(3))
            recent = []
    return student.cpu().eval()


def _optimisers(student: Student) -> list[torch.optim.Optimizer]:
    """Muon for the blocks' matrices, where it needs far fewer steps than AdamW."""
    matrices = {each: None for each in student.blocks.parameters() if each.ndim == 2}
    others = [each for each in student.parameters() if each not in matrices]
    return [
        torch.optim.Muon(
            list(matrices), weight_decay=_WEIGHT_DECAY, adjust_lr_fn="match_rms_adamw"
        ),
        torch.optim.AdamW(others, betas=(0.9, 0.98), weight_decay=0),
    ]


def _losses(errors: Tensor, is_speech: Tensor) -> Tensor:
    """Of single frames, then of a crop's mean, where the voice outweighs the words."""
    counted = (is_speech + 0.1)[..., None]
    frame_errors = (errors.square() * counted).sum((0, 1)) / counted.sum()
    mean_errors = (errors * is_speech[..., None]).sum(1) / (is_speech.sum(1, keepdim=True) + 5)
    mean_errors = mean_errors.square().mean(0)
    evidence, voice = slice(0, N_CURVES), slice(N_CURVES, VOICE.stop)
    return torch.stack(
        [
            frame_errors[VOICE.stop :].mean(),
            0.02 * frame_errors[voice].mean(),
            0.03 * frame_errors[evidence].mean(),
            0.5 * mean_errors[voice].mean(),
            0.5 * mean_errors[evidence].mean(),
        ]
    )


def _draw_batch(
    rng: np.random.Generator, course: Course, noises: Sequence[Floats]
) -> tuple[Ints, list[Floats]]:
    rows = rng.choice(len(course.lessons), _BATCH, p=course.shares)
    crops = [_crop(rng, course.lessons[i], noises) for i in rows]
    return rows, [np.stack(each).astype(np.float32) for each in zip(*crops, strict=True)]


def _crop(
    rng: np.random.Generator, lesson: Lesson, noises: Sequence[Floats]
) -> tuple[Floats, Floats, Floats]:
    """Log-mel, targets and speech marks. A take that is too short is repeated."""
    n_frames = len(lesson.targets)
    start = rng.integers(max(n_frames - _CROP_FRAMES, 0) + 1)
    frames = (start + np.arange(_CROP_FRAMES)) % n_frames
    sound = lesson.samples.reshape(-1, HOP_SAMPLES)[frames].ravel().astype(np.float32)
    if not lesson.is_degraded and rng.random() > _CLEAN_SHARE:
        sound = degrade(rng, sound, noises)
    return log_mel(sound), lesson.targets[frames], lesson.is_speech[frames]
