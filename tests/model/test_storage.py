import json
import resource
import signal
import zipfile

import numpy as np
import pytest

import voxage
from tests.voices import DATA, MAN
from voxage.audio import Recording


@pytest.fixture
def saved(li_model, tmp_path):
    li_model.save(tmp_path / "m.voxage")
    return tmp_path / "m.voxage"


def edit_description(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    description = json.loads(members["model.json"])
    change(description)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (members | {"model.json": json.dumps(description)}).items():
            archive.writestr(name, content)


def log_posteriors(path):
    """Of each class, for the whole model and for each subsystem."""
    classifier = voxage.load(path).classifier
    (voice,) = classifier.listen(Recording(MAN))
    outcomes = classifier.outcomes
    return np.log(outcomes.posterior(classifier.calibrate(voice.total)) @ outcomes.membership)


def test_a_saved_model_gives_the_same_records(li_model, saved):
    assert voxage.load(saved).predict(MAN) == li_model.predict(MAN)


def test_it_holds_no_path_or_speaker_of_the_training_data(saved, train_csv):
    assert zipfile.ZipFile(saved).namelist() == ["model.json", "arrays.safetensors", "SHA256SUMS"]
    assert b"person-" not in saved.read_bytes()
    assert train_csv.parent.name.encode() not in saved.read_bytes()


@pytest.mark.parametrize("name", ["format-1-li2013", "format-1-bocklet2008", "format-1-compact"])
def test_a_model_of_every_format_version_still_gives_its_answers(name):
    expected = json.loads((DATA / "stored-answers.json").read_text())[name]
    np.testing.assert_allclose(log_posteriors(DATA / f"{name}.voxage"), expected, atol=0.2)


def test_a_newer_format_is_refused(saved):
    edit_description(saved, lambda d: d.update(format_version=99, recipe="of the future"))
    with pytest.raises(voxage.ModelError, match=r"format version 99.*upgrade voxage"):
        voxage.load(saved)


@pytest.mark.parametrize("seed", range(10))
def test_a_cut_or_corrupted_file_is_refused(saved, seed):
    content = bytearray(saved.read_bytes())
    position = np.random.default_rng(seed).integers(100, len(content) - 200)
    content[position] ^= 0x10
    saved.write_bytes(content[:position] if seed % 2 else content)
    with pytest.raises(voxage.ModelError, match="damaged"):
        voxage.load(saved)


@pytest.mark.parametrize(
    "change",
    [
        lambda d: d["classes"].pop(),
        lambda d: d["recipe"]["subsystems"].update(supervector_svm={}),
        lambda d: d["recipe"]["subsystems"].update(compact={}),
        lambda d: d["recipe"]["mfcc"].update(n_cepstra=12),
    ],
)
def test_a_description_that_does_not_fit_the_arrays_is_refused(saved, change):
    edit_description(saved, change)
    with pytest.raises(voxage.ModelError, match="damaged"):
        voxage.load(saved)


def test_a_write_that_fails_midway_leaves_the_old_file_and_nothing_else(li_model, tmp_path):
    (tmp_path / "m.voxage").write_text("the old model")
    limits, handler = (
        resource.getrlimit(resource.RLIMIT_FSIZE),
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN),
    )
    resource.setrlimit(resource.RLIMIT_FSIZE, (5000, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            li_model.save(tmp_path / "m.voxage")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["the old model"]
