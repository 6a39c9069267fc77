"""Expectation-maximisation, and growing a universal background model (UBM) with it."""

from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from voxage.core.arrays import Floats
from voxage.core.errors import CorpusError, counted
from voxage.core.parallel import track
from voxage.core.settings import Iterations, Settings
from voxage.gmm.adaptation import maximise
from voxage.gmm.mixture import Mixture, collect_over_cores

_ADDED_VARIANCE = 1e-3  # as a share of each feature's variance over all frames
_SPLIT_DISTANCE = 0.2  # in standard deviations
_ITERATIONS_PER_SPLIT = 5
_SAMPLED_FRAMES_PER_COMPONENT = 500
_FEWEST_FRAMES_PER_COMPONENT = 10


class UbmSettings(Settings, frozen=True):
    """The size and shape of a universal background model."""

    components: Annotated[int, Meta(ge=1, le=4096)] = 512
    covariance: Literal["diagonal", "full"] = "diagonal"
    iterations: Iterations = 3  # over all frames, after the model has grown on a sample of them


def run_em(mixture: Mixture, utterances: Sequence[Floats], n_iterations: int) -> Mixture:
    """Refit a mixture to arrays of frames, each of shape (n_frames, n_features)."""
    added_variance = _ADDED_VARIANCE * _overall_variance(mixture)
    for _ in track(range(n_iterations), f"EM, {len(mixture.weights)} Gaussians", n_iterations):
        mixture = maximise(mixture, collect_over_cores(mixture, utterances), added_variance)
    return mixture


def train_ubm(utterances: Sequence[Floats], settings: UbmSettings, seed: int) -> Mixture:
    """Grow a mixture by splitting its components, then refit it to every frame."""
    _require_enough_frames(sum(map(len, utterances)), settings.components)
    rng = np.random.default_rng(seed)
    sample = _sample_frames(utterances, _SAMPLED_FRAMES_PER_COMPONENT * settings.components, rng)
    mixture = Mixture(np.ones(1), sample.mean(axis=0)[None], sample.var(axis=0)[None] + 1e-6)
    while len(mixture.weights) < settings.components:
        mixture = _split_heaviest(mixture, settings.components - len(mixture.weights), rng)
        n_frames = _SAMPLED_FRAMES_PER_COMPONENT * len(mixture.weights)
        mixture = run_em(mixture, [sample[:n_frames]], _ITERATIONS_PER_SPLIT)
    if settings.covariance == "full":
        diagonals = mixture.covariances[:, :, None] * np.eye(sample.shape[1])
        mixture = Mixture(mixture.weights, mixture.means, diagonals)
    mixture = run_em(mixture, [sample], _ITERATIONS_PER_SPLIT)
    return run_em(mixture, utterances, settings.iterations)


def _require_enough_frames(n_frames: int, n_components: int) -> None:
    most = n_frames // _FEWEST_FRAMES_PER_COMPONENT
    if n_components > most:
        raise CorpusError(
            f"{counted(n_frames, 'frame of speech is', 'frames of speech are')} too few for "
            f"{counted(n_components, 'Gaussian')}. "
            f"Add speech, or set `components` under `[ubm]` in the recipe to {most} or fewer."
        )


def _sample_frames(
    utterances: Sequence[Floats], n_frames: int, rng: "np.random.Generator"
) -> Floats:
    """About `n_frames` frames in random order, without joining all the utterances in memory."""
    share = n_frames / sum(map(len, utterances))
    sample = np.concatenate([frames[rng.random(len(frames)) < share] for frames in utterances])
    return sample[rng.permutation(len(sample))]


def _split_heaviest(mixture: Mixture, most: int, rng: "np.random.Generator") -> Mixture:
    """Split up to `most` components of a diagonal mixture in two, along random directions."""
    chosen = np.argsort(-mixture.weights, kind="stable")[:most]
    deviations = np.sqrt(mixture.covariances[chosen])
    step = _SPLIT_DISTANCE * deviations * rng.choice([-1, 1], deviations.shape)
    weights, means = mixture.weights.copy(), mixture.means.copy()
    weights[chosen] /= 2
    means[chosen] -= step
    return Mixture(
        np.concatenate([weights, weights[chosen]]),
        np.concatenate([means, mixture.means[chosen] + step]),
        np.concatenate([mixture.covariances, mixture.covariances[chosen]]),
    )


def _overall_variance(mixture: Mixture) -> Floats:
    centred = mixture.means - mixture.weights @ mixture.means
    return mixture.weights @ (mixture.variances + centred**2)
