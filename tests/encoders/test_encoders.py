import shutil
import subprocess
import sys
from pathlib import Path

import huggingface_hub
import msgspec
import numpy as np
import pytest
import soundfile
from huggingface_hub import constants
from msgspec.structs import replace

import voxage
from tests.voices import DATA, MAN, RATE, WOMAN, samples_of
from voxage.encoders import Encoder, EncoderSpec, checkpoint
from voxage.inference.diarisation import Diariser
from voxage.inference.stream_buffer import StreamBuffer
from voxage.model.classifier import Classifier
from voxage.training.onnx_graph import Graph

AUDIO = samples_of(MAN)


@pytest.fixture(scope="module")
def compact(model):
    return model.classifier.extractor.encoders["compact"]


def test_a_frame_depends_only_on_the_last_few_seconds_and_a_short_look_ahead(compact):
    whole = compact.frames(AUDIO)
    changed = np.r_[AUDIO[: 2 * RATE][::-1], AUDIO[2 * RATE : 8 * RATE], AUDIO[8 * RATE :][::-1]]
    # Each run picks its own int8 scales, which leaves a little noise.
    error = np.linalg.norm(compact.frames(changed) - whole, axis=1) / np.linalg.norm(whole, axis=1)
    assert error[int(50 * 4.5) : int(50 * 7.8)].max() < 0.1
    assert error[50 * 8 :].mean() > 0.3


def test_means_of_parts_add_up_to_the_mean_of_the_whole(compact):
    frames = np.arange(len(AUDIO) // 160)
    early, late = (frames < 301) & (frames % 7 > 0), frames >= 301
    encoded = compact.frames(AUDIO)
    parts = sum(part.sum() * compact.spec.mean_frame(encoded, part) for part in (early, late))
    whole = compact.spec.mean_frame(encoded, early | late)
    np.testing.assert_allclose(parts / (early | late).sum(), whole, atol=1e-3)


@pytest.fixture(scope="module")
def strided():
    """Its encoder has no int8 noise, and runs only on a whole number of 40 ms steps."""
    return voxage.load(DATA / "format-2-compact.voxage").classifier


def test_a_strided_encoder_gives_a_row_for_every_whole_hop(strided):
    for n_samples in range(3200, 4000, 80):
        frames = strided.extractor.encoders["compact"].frames(AUDIO[:n_samples])
        assert frames.shape == (n_samples // 320, 140)


@pytest.mark.parametrize("too_little", [{}, {"context_before_ms": 600}, {"context_after_ms": 0}])
def test_a_stream_gets_the_files_frames_just_if_the_spec_is_right(strided, too_little):
    wrong = replace(
        strided.description, encoders={"compact": replace(strided.tracker, **too_little)}
    )
    classifier = Classifier(wrong, strided.arrays, strided.graphs)
    window, audio = StreamBuffer(Diariser(classifier), RATE), AUDIO[: 6 * RATE]
    for start in range(0, len(audio), 4160):  # 13 hops, so that pieces begin on odd ones too
        window.add(audio[start : start + 4160])
        window.update()
    whole = strided.extractor.encoders["compact"].frames(audio)
    error = np.abs(window._encoders["compact"].frames[:300] - whole)[window._is_speech[:600:2]]
    assert (error.max() < 1e-3) == (not too_little)


@pytest.mark.parametrize("name", ["format-1-bocklet2008", "format-2-compact"])
def test_a_window_is_encoded_once_for_tracking_and_scoring(name, tmp_path, monkeypatch):
    model, calls, frames = voxage.load(DATA / f"{name}.voxage"), [], Encoder.frames
    monkeypatch.setattr(Encoder, "frames", lambda self, x: calls.append(self) or frames(self, x))
    turns = (f"SPEAKER man 1 {2 * i} 2 <NA> <NA> s{i} <NA> <NA>\n" for i in range(2))
    (tmp_path / "turns.rttm").write_text("".join(turns))
    model.predict(MAN, end=4)
    model.segment(MAN, end=4)
    model.segment(MAN, end=4, rttm=tmp_path / "turns.rttm")
    assert calls == 3 * [*model.classifier.extractor.encoders.values()]


NEW_FRONT_END = """
from voxage.encoders import log_mel
from voxage.encoders.encoder import FrontEnd

FRONT_END = FrontEnd(lambda *arguments: -log_mel.FRONT_END.encode(*arguments), hops_ms=(20,))
"""
USE_OF_IT = """
import msgspec, numpy as np, sys
from pathlib import Path
from voxage.encoders import Encoder, EncoderSpec

old = msgspec.json.decode(sys.argv[1], type=EncoderSpec)
graph, samples = Path("graph.onnx").read_bytes(), np.float32(np.sin(np.arange(12800) ** 1.2))
new = Encoder(graph, msgspec.structs.replace(old, front_end="negated"))
assert np.array_equal(new.frames(samples), -Encoder(graph, old).frames(samples))
"""


def test_one_new_file_adds_a_front_end(strided, tmp_path):
    compact = strided.extractor.encoders["compact"]
    package = shutil.copytree(Path(voxage.__file__).parent, tmp_path / "voxage")
    (package / "encoders" / "negated.py").write_text(NEW_FRONT_END)
    (tmp_path / "graph.onnx").write_bytes(compact.graph)
    spec = msgspec.json.encode(compact.spec).decode()
    subprocess.run([sys.executable, "-c", USE_OF_IT, spec], cwd=tmp_path, check=True)


@pytest.mark.parametrize(
    ("front_end", "hop_ms", "message"),
    [("checkpoint", 20, "one of log_mel, spectrogram, wav2"), ("wav2vec2", 40, "`hop_ms` of 20")],
)
def test_a_spec_that_no_front_end_supports_is_refused(front_end, hop_ms, message):
    timing = {"context_before_ms": 0, "context_after_ms": 0, "alignment_ms": 40, "hop_ms": hop_ms}
    with pytest.raises(ValueError, match=message):
        EncoderSpec(front_end=front_end, columns={"embedding": (0, 8)}, **timing)


def test_less_speech_widens_the_interval(model, corpora):
    """Over many people, since one voice's interval also follows the age that it is given."""
    paths = [clip.path for clip in voxage.read_corpus(corpora / "dev.csv")][::4]
    paths = [path for path in paths if soundfile.info(path).duration > 4.5]

    def width(seconds):
        records = [model.predict(x, voices=1, start=0.5, end=0.5 + seconds)[0] for x in paths]
        return np.mean([each.age_high - each.age_low for each in records if each.status == "ok"])

    assert width(0.6) > width(4)


def test_the_large_model_fetches_wav2vec2_and_tells_the_voices(corpora):
    records = voxage.load("large").predict_many([MAN, WOMAN])
    assert [(each.gender, each.age > 19) for each in records] == [("male", True), ("female", True)]


@pytest.mark.parametrize(("has_file", "message"), [(True, "checksum"), (False, "cannot be read")])
def test_a_folder_without_the_right_weights_is_refused(tmp_path, monkeypatch, has_file, message):
    monkeypatch.setenv(checkpoint.FOLDER_VARIABLE, str(tmp_path))
    if has_file:
        shutil.copy(MAN, tmp_path / checkpoint.WEIGHTS_FILE)
    with pytest.raises(voxage.ModelError, match=message):
        voxage.load("large").predict(MAN)


def test_offline_the_large_model_says_what_to_do(tmp_path, monkeypatch):
    monkeypatch.delenv(checkpoint.FOLDER_VARIABLE, raising=False)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(voxage.ModelError, match=r"could not be downloaded.*VOXAGE_WAV2VEC2"):
        voxage.load("large").predict(MAN)


def test_the_download_asks_for_the_revision_that_the_model_names(tmp_path, monkeypatch):
    asked, large = [], voxage.load("large")
    monkeypatch.delenv(checkpoint.FOLDER_VARIABLE, raising=False)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(
        huggingface_hub, "hf_hub_download", lambda *_, revision: asked.append(revision) or MAN
    )
    with pytest.raises(voxage.ModelError, match="checksum"):
        large.predict(MAN)
    assert asked == [large.info()["encoders"]["wav2vec2"]["checkpoint"]["revision"]]


def test_an_encoder_with_a_margin_is_given_only_the_speech_and_its_surroundings():
    graph = Graph()  # a frame is the two samples in the middle of its hop
    middles = graph("Slice", graph.patches("samples", 400, 320, 1), [200], [202], [1])
    spec = EncoderSpec(
        front_end="wav2vec2",
        columns={"middle": (0, 2)},
        context_before_ms=0,
        context_after_ms=0,
        speech_margin_ms=40,
    )
    encoder = Encoder(graph.serialise({"samples": ["n"]}, middles, 2), spec)
    samples = np.random.default_rng(4).normal(size=16_170).astype(np.float32)
    is_speech = np.zeros(101, bool)
    is_speech[[1, *range(41, 50), 98]] = True
    frames = encoder.speech_frames(samples, is_speech)
    kept = np.r_[0:3, 18:27, 47:50]
    np.testing.assert_array_equal(np.flatnonzero(frames[:, 0]), kept)
    assert np.corrcoef(frames[kept, 0], samples[320 * kept + 160])[0, 1] > 0.9999
