"""What the pitch, the prosody and the functionals promise together, whatever the signal."""

import numpy as np
import pytest

from tests.features.vowels import every_frame, read_voice
from voxage.features.functionals import functionals
from voxage.features.pitch import track_pitch
from voxage.features.prosody import syllable_prosody

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def extract(samples, sample_rate, is_speech=None):
    is_speech = every_frame(samples, True, sample_rate) if is_speech is None else is_speech
    pitch = track_pitch(samples, sample_rate)
    arguments = samples, sample_rate, is_speech, pitch
    return pitch.f0_hz, syllable_prosody(*arguments), functionals(*arguments)


@pytest.mark.parametrize("name", ["man.flac", "woman.flac"])
@pytest.mark.parametrize(("gain", "offset"), [(1e-4, 0), (3e4, 0), (0.7, 0.25), (3e4, -900)])
def test_gain_and_offset_change_nothing(name, gain, offset):
    samples = read_voice(name, 8000)
    changed = extract(samples * gain + offset, 8000)
    for found, expected in zip(changed, extract(samples, 8000), strict=True):
        np.testing.assert_allclose(found, expected, rtol=2e-3, atol=2e-3)


@pytest.mark.parametrize("name", ["man.flac", "woman.flac"])
def test_both_sample_rates_give_the_same_pitch_and_about_as_many_units(name):
    narrow_hz, narrow_units, _ = extract(read_voice(name, 8000), 8000)
    wide_hz, wide_units, _ = extract(read_voice(name, 16000), 16000)
    assert np.isclose(narrow_hz[: len(wide_hz)], wide_hz, rtol=0.02).mean() > 0.95
    assert len(wide_units) == pytest.approx(len(narrow_units), rel=0.15)


SIGNALS = {
    "silence": lambda rng, n: np.zeros(n),
    "constant": lambda rng, n: np.full(n, 0.3),
    "click": lambda rng, n: np.arange(n) == rng.integers(n),
    "tone": lambda rng, n: np.sin(rng.uniform(0.01, 0.6) * np.arange(n)),
    "square wave": lambda rng, n: np.sign(np.sin(rng.uniform(0.03, 0.6) * np.arange(n))),
    "nyquist": lambda rng, n: (-1.0) ** np.arange(n),
    "drift": lambda rng, n: np.cumsum(rng.normal(size=n)),
    "fading tone": lambda rng, n: np.sin(0.2 * np.arange(n)) * np.geomspace(1, 1e-40, n),
    "noise": lambda rng, n: rng.normal(size=n) * 10 ** rng.uniform(-30, 30),
}


@pytest.mark.parametrize("sample_rate", [8000, 16000])
@pytest.mark.parametrize("kind", SIGNALS)
def test_every_value_is_finite_and_the_input_is_left_alone(kind, sample_rate):
    rng = np.random.default_rng(8)
    hop = sample_rate // 100
    for n_frames in (1, 2, 3, 7, 19, 60):
        samples = SIGNALS[kind](rng, n_frames * hop + rng.integers(hop)).astype(np.float32)
        samples.flags.writeable = False
        is_speech = rng.random(n_frames) < rng.choice([0, 0.9, 1])
        is_speech[rng.integers(n_frames)] = True
        f0_hz, units, summary = extract(samples, sample_rate, is_speech)
        assert (f0_hz.shape, units.shape[1], summary.shape) == ((n_frames,), 97, (450,))
        assert ((f0_hz == 0) | ((f0_hz >= 50) & (f0_hz <= 650))).all()
        assert np.isfinite(units).all()
        assert np.isfinite(summary).all()
