import shutil

import numpy as np
import pytest
from msgspec.structs import replace

import voxage
from tests.voices import KINDS, MAN, RATE, WOMAN, rewrite, samples_of, small_recipe, write_corpus
from voxage.core.cache import Cache
from voxage.features.windows import Window
from voxage.model import trainer
from voxage.model.dataset import extract_corpus, hold_out_speakers, speakers_of
from voxage.model.fitting import prepare
from voxage.model.recipe import FusionSettings, Subsystems
from voxage.subsystems import base as utterance
from voxage.subsystems.extraction import Extractor
from voxage.subsystems.feature_svms import ProsodySvm
from voxage.subsystems.gmm_ubm import GmmUbm
from voxage.subsystems.sparse import SparseRepresentation
from voxage.subsystems.supervector_svms import SupervectorSvm, UwppSvm


def ua(model, corpus):
    return voxage.evaluate(model, corpus).overall["age_gender"].ua


def test_each_of_lis_subsystems_learns_and_their_fusion_is_right(li_model, unseen_csv):
    result = voxage.evaluate(li_model, unseen_csv)
    assert len(result.subsystems) == 7
    assert min(scores["age_gender"].ua for scores in result.subsystems.values()) >= 60
    assert result.overall["age_gender"].ua >= 95


@pytest.mark.parametrize(
    ("covariance", "subsystems"),
    [
        ("full", Subsystems(supervector_svm=SupervectorSvm())),
        ("diagonal", Subsystems(supervector_svm=SupervectorSvm(unit="utterance", kernel="kl"))),
        ("diagonal", Subsystems(supervector_svm=SupervectorSvm(kernel="rbf", gamma=0.5))),
        ("full", Subsystems(supervector_svm=SupervectorSvm(adaptation="em", degree=3))),
        ("full", Subsystems(gmm=GmmUbm(adaptation="em"))),
        ("diagonal", Subsystems(gmm=GmmUbm(adaptation="map_all", top=0))),
    ],
)
def test_bocklets_variants_learn(covariance, subsystems, train_csv, dev_csv, unseen_csv, tmp_path):
    recipe = small_recipe("bocklet2008", subsystems=subsystems)
    recipe = replace(recipe, ubm=replace(recipe.ubm, covariance=covariance))
    voxage.train(train_csv, dev=dev_csv, recipe=recipe).save(tmp_path / "m.voxage")
    assert ua(voxage.load(tmp_path / "m.voxage"), unseen_csv) >= 75


def test_the_same_seed_gives_the_same_file_with_or_without_the_cache(
    li_model, train_csv, dev_csv, tmp_path, monkeypatch
):
    monkeypatch.setenv("VOXAGE_CACHE_GB", "0")
    li_model.save(tmp_path / "first")
    voxage.train(train_csv, dev=dev_csv, recipe=small_recipe("li2013")).save(tmp_path / "second")
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()


def test_another_classifier_recomputes_no_feature_or_statistic_even_if_the_files_move(
    li_model, train_csv, dev_csv, tmp_path, monkeypatch
):
    monkeypatch.setattr(Extractor, "__call__", None)
    monkeypatch.setattr(trainer, "train_ubm", None)
    monkeypatch.setattr(utterance, "collect", None)
    moved = shutil.copytree(train_csv.parent, tmp_path / "moved") / train_csv.name
    subsystems = Subsystems(uwpp_svm=UwppSvm(kernel="linear"), prosody_svm=ProsodySvm(cost=2))
    recipe = small_recipe("li2013", subsystems=subsystems, fusion=FusionSettings("logistic"))
    info = voxage.train(moved, dev=dev_csv, recipe=recipe).info()
    assert list(info["subsystems"]) == ["uwpp_svm", "prosody_svm"]


def test_changed_audio_and_changed_labels_are_never_served_from_the_cache(dev_csv, tmp_path):
    corpus = write_corpus(tmp_path, n_speakers=3, seed=8)

    def class_means():
        return voxage.train(corpus, dev=dev_csv, recipe=small_recipe("gmm")).classifier.arrays[
            "gmm.means"
        ]

    first = class_means()
    corpus.write_text(corpus.read_text().replace("AM-0,thirties", "AM-0,70"))
    relabelled = class_means()
    shutil.copy(MAN, tmp_path / "person-8-C-0-0.wav")
    assert not np.array_equal(first, relabelled)
    assert not np.array_equal(relabelled, class_means())


def test_with_folds_every_training_speaker_is_tuned_on_by_a_fit_that_lacks_them(train_csv, dev_csv):
    recipe = small_recipe("gmm", fusion=FusionSettings(folds=3))
    corpora = voxage.read_corpus(train_csv), voxage.read_corpus(dev_csv)
    whole, tuning = prepare(*corpora, recipe, recipe.extractor({}), Cache.from_environment())
    clips, seen = [*whole.clips, *tuning], []
    speaker_of = {x.windows[0].key: n for x, n in zip(clips, speakers_of(clips), strict=True)}

    class Spy(GmmUbm, frozen=True):
        def fit(self, examples, ubm, seed):
            return {"known": np.array([speaker_of[x.windows[0].key] for x in examples.utterances])}

        def scorer(self, arrays, ubm):
            def score(batch):
                seen.extend(speaker_of[x.windows[0].key] in arrays["known"] for x in batch)
                return np.zeros((len(batch), len(KINDS)))

            return score

    trials = whole.tuning_trials({"spy": Spy()}, tuning)
    assert seen == [False] * len(clips)
    assert len(np.unique(trials.speakers)) == (3 + 6) * len(KINDS)


def test_without_dev_speakers_are_held_out_and_refit_takes_them_back(train_csv):
    held, refitted = (
        voxage.train(train_csv, recipe=small_recipe("gmm", fusion=FusionSettings(refit=refit)))
        for refit in (False, True)
    )
    assert held.info()["provenance"]["speakers"] == dict.fromkeys(KINDS, 4)
    assert held.info()["provenance"]["tuning_speakers"] == 8
    assert refitted.info()["provenance"]["speakers"] == dict.fromkeys(KINDS, 6)
    for name in ("fusion.0.scales", "fusion.0.offsets"):
        np.testing.assert_array_equal(
            held.classifier.arrays[name], refitted.classifier.arrays[name]
        )


def test_a_dev_that_shares_speakers_or_recordings_is_refused_by_name(train_csv, tmp_path):
    with pytest.raises(voxage.UsageError, match="person-1-C-0, person-1-C-1"):
        voxage.train(train_csv, dev=rewrite(train_csv, tmp_path / "d.csv", lambda rows: rows[:4]))
    renamed = rewrite(
        train_csv, tmp_path / "d.csv", lambda rows: [rows[0].replace(",person", ",x")]
    )
    with pytest.raises(voxage.UsageError, match="the same recording"):
        voxage.train(train_csv, dev=renamed, recipe=small_recipe("gmm"))


def test_a_dev_that_selects_the_same_sound_in_another_way_is_refused(train_csv, tmp_path):
    clip = voxage.read_corpus(train_csv).clips[0].path
    (tmp_path / "d.csv").write_text(f"path,speaker,age,gender,start,channel\n{clip},x,8,f,0.5,0")
    with pytest.raises(voxage.UsageError, match="the same recording"):
        voxage.train(train_csv, dev=tmp_path / "d.csv", recipe=small_recipe("gmm"))


def test_a_speaker_under_two_names_is_never_on_both_sides_of_the_hold_out(train_csv, tmp_path):
    def with_aliases(rows):
        renamed = [
            row.replace(",person", ",alias") for row in rows if "-0-" in row or "-1-1.wav" in row
        ]
        return [row.replace(",person", ",PERSON") for row in rows[::2]] + rows[1::2] + renamed

    corpus, recipe = (
        voxage.read_corpus(rewrite(train_csv, tmp_path / "t.csv", with_aliases)),
        small_recipe("gmm"),
    )
    extracted = extract_corpus(corpus, recipe.extractor({}), Cache.from_environment())
    for seed in range(5):
        sides = hold_out_speakers(extracted, replace(recipe, seed=seed))
        training, tuning = ({each.clip.path.name[:-6] for each in side} for side in sides)
        assert tuning
        assert not training & tuning


def test_ages_that_straddle_two_groups_still_count_in_the_prior(train_csv, tmp_path):
    def relabel(rows):
        return [r.replace("thirties", "twenties").replace(",70,", ",fifties,") for r in rows]

    model = voxage.train(rewrite(train_csv, tmp_path / "t.csv", relabel))
    (record,) = model.predict(train_csv.parent / "person-1-SM-3-0.wav", prior="balanced")
    assert 46 < record.age < 62


def test_a_class_with_no_speaker_is_never_predicted_and_one_with_one_is_kept(
    train_csv, tmp_path, caplog
):
    def one_child(rows):
        return [row for row in rows if "-C-" not in row or "-C-0" in row]

    model = voxage.train(
        rewrite(train_csv, tmp_path / "t.csv", one_child), recipe=small_recipe("li2013")
    )
    assert model.info()["classes"] == ("C", "AF", "AM", "SM")
    assert "No speaker is in YF, YM, SF" in caplog.text
    assert "C (1)" in caplog.text
    (record,) = model.predict(WOMAN)
    assert (record.label, record.probabilities["YF"]) == ("AF", 0)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows[:12], "1 of the classes"),
        (lambda rows: rows[::12], "too few speakers to tune on"),
        (
            lambda rows: [rows[0], rows[1].replace("female", "male")],
            "male here but female in row 2",
        ),
        (lambda rows: [rows[0].replace(",person-1-C-0,", ",,")], "row 2: it has no `speaker`"),
    ],
)
def test_a_corpus_that_cannot_train_a_model_is_refused(train_csv, tmp_path, change, message):
    with pytest.raises(voxage.CorpusError, match=message):
        voxage.train(rewrite(train_csv, tmp_path / "t.csv", change), recipe=small_recipe("gmm"))


@pytest.mark.parametrize("n_frames", [2, 5, 100])
def test_with_no_voiced_frame_prosody_abstains_and_the_rest_answer(li_model, n_frames):
    whisper = np.random.default_rng(0).normal(0, 0.2, 80 * n_frames).astype(np.float32)
    classifier = li_model.classifier
    features = classifier.extractor(Window(whisper, 8000, np.ones(n_frames, bool)))
    evidence = classifier.score_features(utterance.WindowFeatures(features))
    rows = classifier.calibrate(replace(evidence, speech_s=1.0))  # enough to answer
    assert np.isfinite(rows[:5]).all()
    assert np.isnan(rows[-1]).all()


def test_enrolling_teaches_the_dictionary_a_new_voice_and_changes_nothing_else(
    train_csv, dev_csv, tmp_path
):
    recipe = small_recipe("gmm", subsystems=Subsystems(sparse=SparseRepresentation(epsilon=0.1)))
    before = voxage.train(train_csv, dev=dev_csv, recipe=recipe)
    (tmp_path / "new.csv").write_text(f"path,age,gender\n{MAN},8,male\n")
    after = voxage.enroll(before, tmp_path / "new.csv")
    assert [each.predict(MAN)[0].gender for each in (before, after)] == ["male", "child"]
    changed = [
        k
        for k, v in before.classifier.arrays.items()
        if not np.array_equal(v, after.classifier.arrays[k])
    ]
    assert sorted(changed) == ["sparse.atoms", "sparse.labels"]
    assert voxage.enroll(after, tmp_path / "new.csv").info()["provenance"]["enrolled_clips"] == 1


def test_enrolling_needs_a_dictionary(model, dev_csv):
    with pytest.raises(voxage.UsageError, match="no `sparse` subsystem"):
        voxage.enroll(model, dev_csv)


def test_a_new_head_on_the_embedded_encoder_learns_the_users_own_labels(
    model, train_csv, unseen_csv
):
    ours, theirs = (
        voxage.evaluate(each, unseen_csv).overall for each in (model, voxage.train(train_csv))
    )
    assert theirs["age_gender"].ua >= 90
    assert theirs.years.mean_error < ours.years.mean_error


def test_a_network_fuses_with_a_papers_subsystem_and_still_gives_ages(train_csv, dev_csv, tmp_path):
    (tmp_path / "r.toml").write_text(
        "[subsystems.compact]\ncorrect = false\n[subsystems.prosody_svm]"
    )
    fused = voxage.train(train_csv, dev=dev_csv, recipe=tmp_path / "r.toml")
    (record,) = fused.predict(samples_of(WOMAN), sample_rate=RATE)
    assert record.label == "AF"
    assert record.age_low < record.age < record.age_high


def test_a_papers_recipe_refuses_genders_alone_before_a_file_is_opened(tmp_path, caplog):
    (tmp_path / "t.csv").write_text("path,speaker,age,gender\na.wav,a,18+,f\nb.wav,b,,m")
    with pytest.raises(voxage.CorpusError, match="`default` recipe also learns from genders alone"):
        voxage.train(tmp_path / "t.csv", recipe="gmm")
    assert "a.wav" not in caplog.text


def test_a_row_with_one_label_trains_the_head_and_one_with_none_is_counted(
    train_csv, tmp_path, caplog
):
    def trained_with(*extra):
        return voxage.train(rewrite(train_csv, tmp_path / "t.csv", lambda rows: [*rows, *extra]))

    plain, unlabelled, gender_only = (
        trained_with(*extra).classifier.arrays["compact.weights"]
        for extra in ([], [f"{MAN},,,"], [f"{MAN},x,,female"])
    )
    assert "1 clip has no label, and is not used" in caplog.text
    np.testing.assert_array_equal(plain, unlabelled)
    assert not np.array_equal(plain, gender_only)
