"""The training code, on a few steps. These need the `train` extra."""

# ruff: noqa: E402

import csv
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

torch = pytest.importorskip("torch")

import voxage
from tests.voices import MAN, WOMAN, samples_of
from voxage.core import ages
from voxage.core.cache import Cache
from voxage.encoders.log_mel import log_mel
from voxage.encoders.running import RunningEncoder
from voxage.training import loop
from voxage.training.networks.batches import Sampler
from voxage.training.networks.calibration import CalibrationTrials, calibrate
from voxage.training.networks.dataset import make_examples
from voxage.training.networks.distillation import StudentSettings, distil, interrupt
from voxage.training.networks.export import export_student, export_teacher
from voxage.training.networks.objective import Objective
from voxage.training.networks.student import HIDDEN, LogMel, Student
from voxage.training.networks.targets import Targets, with_genders
from voxage.training.networks.teachers import Ge2e, Wav2vec2

SOUND = samples_of(MAN)[:48000]
SETTINGS = StudentSettings(n_steps=3, batch_size=3, n_fresh=2, pool_steps=2)


@pytest.fixture(scope="module")
def sampler(tmp_path_factory):
    """Two corpora that both call their speaker `1`. One lists a file that is missing."""
    folder = tmp_path_factory.mktemp("dataset")
    rows = [f"{path},1,40,male,men" for path in (MAN, folder / "missing.wav")]
    (folder / "men.csv").write_text("\n".join(["path,speaker,age,gender,corpus", *rows]))
    (folder / "women.csv").write_text(f"path,speaker,age,gender\n{WOMAN},1,30,female\n")
    corpora = [voxage.read_corpus(folder / name) for name in ("men.csv", "women.csv")]
    store = Cache(folder / "work", 10**9)
    return Sampler(make_examples(corpora, store), ["men"], store, SETTINGS.mixture)


def random_targets():
    torch.manual_seed(0)
    targets = Targets(2).eval()
    for directions in (targets.directions, targets.ge2e_directions, targets.age_directions):
        directions.normal_(0, 0.05)
    return targets


def quick_teachers(samples, is_speech):
    """Stands in for the real ones, whose outputs also follow from the samples alone."""
    return samples.reshape(len(samples), 128, 320).tile(3)[..., :768], samples[:, :256]


def test_the_front_end_of_training_is_that_of_inference():
    found = LogMel()(torch.tensor(SOUND)[None])[0]
    np.testing.assert_allclose(found, log_mel(SOUND), atol=2e-3)


def test_the_int8_graph_gives_what_pytorch_gives():
    torch.manual_seed(0)
    student = Student(n_heads=3)
    student.embed(torch.rand(50, HIDDEN) * 30)  # so that the standardisation does something
    with torch.no_grad():
        outputs = student.eval()(torch.tensor(log_mel(SOUND))[None])
        _, hidden, overlap = (each[0].repeat_interleave(2, 0) for each in outputs)
        evidence, embedding = student.evidence(hidden).numpy(), student.embed(hidden).numpy()
    frames, probe = (
        export_student(student).frames(SOUND),
        export_student(student, all_heads=True).frames(SOUND),
    )
    pairs = [(frames[:, :12], evidence[:, 0]), (frames[:, 12:140], embedding)]
    for found, expected in [*pairs, (probe[:, 24:], evidence[:, 2])]:
        assert np.linalg.norm(found - expected) < 0.04 * np.linalg.norm(expected)
    np.testing.assert_allclose(frames[:, 140], overlap, atol=0.06)


@pytest.fixture(scope="module")
def exported():
    torch.manual_seed(1)
    return export_student(Student().eval())


@pytest.mark.parametrize("seed", range(5))
def test_a_stream_gets_exactly_the_frames_of_the_whole_however_it_was_cut(exported, seed):
    rng, running = np.random.default_rng(seed), RunningEncoder(exported, 16000)
    sound = samples_of(MAN)[: rng.integers(5000, 90_000)]
    for end in 640 * rng.integers(1, 2 + 8 * seed, 140).cumsum():
        if end < len(sound):
            running.extend(sound[:end], 0)
    running.extend(sound, 0)
    assert running.is_exact
    np.testing.assert_array_equal(running.frames[: len(sound) // 320], exported.frames(sound))


@pytest.mark.parametrize(("gain", "offset"), [(1e-9, 0), (2e9, 0), (0.1, 0.4)])
def test_neither_gain_nor_an_offset_changes_the_graphs_frames(exported, gain, offset):
    expected, found = exported.frames(SOUND), exported.frames(gain * SOUND + offset)
    assert np.linalg.norm(found - expected) < 0.03 * np.linalg.norm(expected)


@torch.no_grad()
def test_the_wav2vec2_graph_gives_what_transformers_gives(corpora):
    targets = random_targets()
    targets.centre.normal_(0, 0.1)
    hidden = Wav2vec2()(torch.tensor(SOUND)[None])[0]
    voice = (hidden - targets.centre) @ targets.directions[:, 128:]
    evidence = targets.wav2vec2_heads(hidden[:, None]).flatten(1)
    for all_heads, expected in ((False, torch.cat([evidence[:, :12], voice], 1)), (True, evidence)):
        frames = torch.tensor(export_teacher(targets, all_heads=all_heads).frames(SOUND))
        assert (frames - expected).norm() < 0.2 * expected.norm()
    for n_frames in (1, 2, 9):  # the graph cuts even these into parts
        sound = SOUND[8000:][: 320 * n_frames]
        expected = targets.wav2vec2_heads(Wav2vec2()(torch.tensor(sound)[None])[0, :, None])
        frames = torch.tensor(export_teacher(targets, all_heads=True).frames(sound))
        assert (frames - expected.flatten(1)).norm() < 0.3 * expected.norm()


@torch.no_grad()
def test_the_speaker_teacher_tells_two_voices_apart_at_any_level(corpora):
    man, woman = samples_of(MAN), samples_of(WOMAN)
    crops = torch.tensor(np.array([man[6400:32000], 0.01 * man[-32000:-6400], woman[6400:32000]]))
    first, second, other = Ge2e()(crops, torch.ones(3, 40))
    assert first @ second > max(first @ other, second @ other) + 0.1


def test_speakers_of_two_corpora_stay_apart_though_their_ids_are_equal(sampler):
    assert sorted(own[0].gender for own in sampler.speakers) == ["female", "male"]


def test_a_left_out_head_learns_nothing_from_its_corpus(sampler):
    crops, objective = sampler.batch([0], 12), Objective(10, 2)
    crops = type(crops)(*(each[crops.left_out == 1] for each in crops))
    assert not crops.cells[crops.speaker == 0][:, ~ages.CELL_IS_MALE].any()
    crops = crops._replace(samples=crops.samples.float())
    taught = random_targets()(*quick_teachers(crops.samples, None), crops.is_speech)
    sum(objective(crops, taught, 0 * crops.is_speech).values()).backward()
    assert objective.student.heads.weight.grad.reshape(2, -1).any(dim=1).tolist() == [True, False]


def test_overlap_is_marked_just_where_two_voices_are_mixed(sampler):
    """The two kinds of crop are tones, so the spectrum of each step says who is in it."""
    torch.manual_seed(0)
    tones = torch.sin(2 * torch.pi * torch.tensor([[500], [2000]]) * torch.arange(40960) / 16000)
    crops = sampler.batch([0], 1)._replace(samples=tones.tile(20, 1), is_speech=torch.ones(40, 64))
    mixed, is_overlap = interrupt(crops, 0.9)
    levels = torch.fft.rfft(mixed.samples[::2].reshape(20, 64, 640)).abs() / 320
    own, other = levels[..., 20] > 0.5, levels[..., 80] > 0.24
    assert is_overlap.any() and (other & ~own).any()
    assert (is_overlap[::2].bool() == (own & other)).float().mean() > 0.99
    assert (mixed.is_speech[::2].bool() == (own & ~other)).float().mean() > 0.99


def test_an_interrupted_distillation_resumes_to_the_same_weights(sampler, tmp_path, monkeypatch):
    def train(checkpoint):
        targets, objective, noises = random_targets(), Objective(10, 2), torch.tensor(SOUND)
        distil(objective, sampler, quick_teachers, targets, noises, SETTINGS, 0, checkpoint)
        return objective.state_dict()

    whole = train(tmp_path / "whole.pt")
    with monkeypatch.context() as patch:
        patch.setattr(loop.log, "info", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            train(tmp_path / "parts.pt")
    torch.testing.assert_close(train(tmp_path / "parts.pt"), whole)


def test_only_unlabelled_speakers_are_model_labelled(sampler):
    man, woman = (own[0] for own in sampler.speakers)
    unknown = replace(woman, age=None, gender=None)
    labelled = with_genders([[man], [unknown], [unknown]], torch.tensor([1, 2, 0]))
    assert labelled[::2] == [man, unknown]
    assert (str(labelled[1].age), labelled[1].gender) == ("18+", "male")


def test_calibration_takes_back_what_a_head_exaggerates_on_strange_corpora():
    """Labels are drawn from known evidence, which the left-out head gives twice over."""
    rng, n_clips = np.random.default_rng(0), 4000
    true = rng.normal(0, 1.2, (n_clips, 1, ages.N_CURVES))
    logits = true[:, 0] @ ages.curves()
    # This prior makes all cells about equally common, as the fit's weights would.
    logits -= np.log((np.exp(logits) / np.exp(logits).sum(1, keepdims=True)).mean(0))
    drawn = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    cells, speech_s = np.eye(logits.shape[1], dtype=bool)[drawn], rng.uniform(1, 9, n_clips)
    speakers = np.arange(n_clips)
    fitted = calibrate(
        CalibrationTrials(true, 2 * true, speech_s, cells, speakers, 0 * speakers), [0]
    )
    np.testing.assert_allclose(fitted.scales, 0.5, atol=0.08)
    assert fitted.half_s < 0.3
    assert fitted.temperature == pytest.approx(2, rel=0.1)


def test_the_command_makes_models_that_answer_and_resumes_to_the_same(corpora, tmp_path):
    def excerpt(name, n_speakers, wanted):
        with (corpora / f"{name}.csv").open() as file:
            rows = [row | {"path": corpora / row["path"]} for row in csv.DictReader(file)]
        firsts = list({row.get("speaker", row["path"]): row for row in rows}.values())
        chosen = [[x for x in firsts if x.get("corpus") == each][:n_speakers] for each in wanted]
        with (path := tmp_path / f"{name}-{wanted[0]}.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows(row for part in chosen for row in part)
        return path

    sources = ["cremad", "speechocean762"]
    manifests = [excerpt("train", 4, [each]) for each in sources]
    manifests += [excerpt("dev", 3, sources), excerpt("noise-train", 2, [None])]
    options = ["--work", tmp_path / "work", "-o", tmp_path, "--steps", "3", "--batch-size", "12"]
    command = [sys.executable, "-m", "voxage.training.networks", *manifests, *options]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    first = (tmp_path / "default.voxage").read_bytes()
    max((tmp_path / "work").glob("student-*.pt"), key=lambda path: path.stat().st_mtime).unlink()
    resumed = subprocess.run(command, capture_output=True, text=True)
    assert resumed.stderr.count("step 1:") == 1
    assert (tmp_path / "default.voxage").read_bytes() == first
    for name in ("default", "large"):
        model = voxage.load(tmp_path / f"{name}.voxage")
        assert [record.status for record in model.predict(MAN)] == ["ok"]
        assert model.classifier.description.provenance.tuning_speakers == 6
        assert str(tmp_path).encode() not in (tmp_path / f"{name}.voxage").read_bytes()
