import shutil

import numpy as np
import pytest
from huggingface_hub import constants

import voxage
from tests.voices import MAN, RATE, WOMAN, samples_of
from voxage.features.encoders import Encoder, mean_frame, wav2vec2

SOUND = samples_of(MAN)


@pytest.fixture(scope="module")
def compact(model):
    return Encoder("compact", model.classifier.graphs["compact"])


def test_a_frame_depends_only_on_the_last_few_seconds_and_a_short_look_ahead(compact):
    whole = compact.frames(SOUND)
    changed = np.r_[SOUND[: 2 * RATE][::-1], SOUND[2 * RATE : 8 * RATE], SOUND[8 * RATE :][::-1]]
    # Each run picks its own int8 scales, which leaves a little noise.
    error = np.linalg.norm(compact.frames(changed) - whole, axis=1) / np.linalg.norm(whole, axis=1)
    assert error[int(50 * 4.5) : int(50 * 7.8)].max() < 0.1
    assert error[50 * 8 :].mean() > 0.3


def test_means_of_parts_add_up_to_the_mean_of_the_whole(compact):
    frames = np.arange(len(SOUND) // 160)
    early, late = (frames < 301) & (frames % 7 > 0), frames >= 301
    encoded = compact.frames(SOUND)
    parts = sum(part.sum() * mean_frame(encoded, part) for part in (early, late))
    whole = mean_frame(encoded, early | late)
    np.testing.assert_allclose(parts / (early | late).sum(), whole, atol=1e-3)


def test_less_speech_widens_the_interval(model):
    def width(seconds):
        starts = np.arange(0.2, 6, 0.7)
        records = [model.predict(MAN, start=start, end=start + seconds)[0] for start in starts]
        return np.mean([each.age_high - each.age_low for each in records if each.status == "ok"])

    assert width(0.6) > width(4)


def test_the_large_model_fetches_wav2vec2_and_tells_the_voices(corpora):
    records = voxage.load("large").predict_many([MAN, WOMAN])
    assert [(each.gender, each.age > 19) for each in records] == [("male", True), ("female", True)]


@pytest.mark.parametrize(("has_file", "message"), [(True, "checksum"), (False, "cannot be read")])
def test_a_folder_without_the_right_weights_is_refused(tmp_path, monkeypatch, has_file, message):
    monkeypatch.setenv(wav2vec2.FOLDER_VARIABLE, str(tmp_path))
    if has_file:
        shutil.copy(MAN, tmp_path / wav2vec2.WEIGHTS_FILE)
    with pytest.raises(voxage.ModelError, match=message):
        voxage.load("large").predict(MAN)


def test_offline_the_large_model_says_what_to_do(tmp_path, monkeypatch):
    monkeypatch.delenv(wav2vec2.FOLDER_VARIABLE, raising=False)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(voxage.ModelError, match=r"could not be downloaded.*VOXAGE_WAV2VEC2"):
        voxage.load("large").predict(MAN)
