"""Made voices, as Praat measures them."""

import numpy as np
import parselmouth
import pytest

from tests.voices import MAN, WOMAN, samples_of
from voxage.core.labels import AgeRange
from voxage.features.pitch import track_pitch
from voxage.training.networks.voice_conversion import Voice, can_convert, convert
from voxage.training.psola import change_voice

torch = pytest.importorskip("torch")

from voxage.training.augmentation import (  # noqa: E402
    Channels,
    suppress_noise,
    through_channel,
    through_codec,
)

THIRTY = AgeRange(30, 30)


def voice_of(path, gender):
    samples = samples_of(path)[:48000]
    f0_hz = track_pitch(samples, 16000).f0_hz
    return Voice(samples, f0_hz, f0_hz > 0, THIRTY, gender)


def measure(samples, ceiling_hz=5000):
    """The duration, and the medians of the pitch and of the third formant."""
    sound = parselmouth.Sound(samples.astype(float), 16000)
    contour = sound.to_pitch(pitch_ceiling=900)
    formants = sound.to_formant_burg(maximum_formant=ceiling_hz)
    is_voiced = (f0_hz := contour.selected_array["frequency"]) > 0
    third_hz = [formants.get_value_at_time(3, time) for time in contour.xs()[is_voiced]]
    return np.array([sound.duration, np.median(f0_hz[is_voiced]), np.nanmedian(third_hz)])


@pytest.mark.parametrize(
    ("stretch", "pitch", "formants"), [(1.3, 1.5, 1), (0.9, 0.8, 1), (1, 1, 1.2), (1.2, 2, 1.3)]
)
def test_pace_pitch_and_formants_change_apart(stretch, pitch, formants):
    man = voice_of(MAN, "male")
    factors = {"stretch": stretch, "pitch": pitch, "formants": formants}
    changed = change_voice(man.samples, 16000, man.f0_hz, **factors)
    ratios = measure(changed, 5000 * formants) / measure(man.samples)
    np.testing.assert_allclose(ratios, [stretch, pitch, formants], rtol=0.05)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "kind",
    [
        "child",
        "raised_child",
        "regendered",
        "warped",
        "varied",
        "raised",
        "shouted",
        "lowered",
        "sung",
    ],
)
def test_a_made_voice_has_the_pitch_that_it_is_marked_with(kind, seed):
    made = convert(np.random.default_rng(seed), voice_of(WOMAN, "female"), kind)
    assert len(made.samples) == 160 * len(made.f0_hz) == 160 * len(made.is_speech)
    marked_hz = np.median(made.f0_hz[made.f0_hz > 0])
    assert measure(made.samples)[1] == pytest.approx(marked_hz, rel=0.1)


def test_only_a_changed_vocal_tract_changes_the_labels():
    rng, woman = np.random.default_rng(0), voice_of(WOMAN, "female")
    for kind in ("raised", "shouted", "lowered", "sung", "whispered", "resynthesised"):
        made = convert(rng, woman, kind)
        assert (made.age, made.gender) == (THIRTY, "female")
    for _ in range(10):
        child = convert(rng, woman, "child")
        assert child.age.high < 14 and child.gender is None
    man = convert(rng, woman, "regendered")
    assert (man.age, man.gender) == (THIRTY, "male")
    assert measure(man.samples)[1] < 165 < measure(woman.samples)[1]


def test_children_are_not_made_from_the_old_or_the_unlabelled():
    assert can_convert("child", THIRTY, "female")
    assert not can_convert("child", AgeRange(60, 69), "female")
    assert not can_convert("child", None, None)


def test_a_whisper_has_no_pitch_and_the_same_rhythm():
    woman = voice_of(WOMAN, "female")
    whisper = convert(np.random.default_rng(0), woman, "whispered").samples
    voiced = parselmouth.Sound(whisper.astype(float), 16000).to_pitch().selected_array["frequency"]
    assert np.mean(voiced > 0) < 0.2 < 0.5 < np.mean(woman.f0_hz > 0)
    assert lag_between(woman.samples, whisper) == 0


@pytest.mark.parametrize("seed", range(20))
def test_augmented_audio_stays_in_time_with_the_teachers_frames(seed):
    samples = samples_of(MAN)[:48000]
    torch.manual_seed(seed)
    batch, noises = torch.tensor(samples)[None], torch.tensor(samples_of(MAN)[::-1].copy())
    augmented = through_channel(batch, 16000, noises, Channels(telephone=0.5))[0].numpy()
    assert abs(lag_between(samples, augmented)) <= 1
    assert lag_between(samples, through_codec(np.random.default_rng(seed), samples, 16000)) == 0


def test_a_suppressor_lowers_the_noise_in_a_pause_and_keeps_the_voice():
    torch.manual_seed(0)
    voice = torch.tensor(np.pad(samples_of(MAN)[:32000], (16000, 0)))
    noisy = voice + 0.1 * voice.std() * torch.randn(20, len(voice))
    suppressed = suppress_noise(noisy, 16000)
    before, after = (x[:, 16000:].std(1) / x[:, :15000].std(1) for x in (noisy, suppressed))
    assert (after / before).median() > 2
    assert torch.cosine_similarity(suppressed, voice[None]).min() > 0.8


def lag_between(*sounds):
    before, after = (np.square(each).reshape(-1, 160).sum(1) ** 0.3 for each in sounds)
    match = np.correlate(after - after.mean(), before - before.mean(), "full")
    return match.argmax() - (len(before) - 1)
