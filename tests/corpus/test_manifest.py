import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from voxage import CorpusError, read_corpus
from voxage.corpus.speakers import assign_folds, balanced_weights, hold_out
from voxage.labels import AgeRange

CLEAN = (
    "path,speaker,age,gender,start,note\nin/é.wav,Zoë,34,female,1.5,x\nb.wav,007,60-69,male,,y\n"
)
SAVED_AS = {
    "clean": CLEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n").replace("in/", "in\\"),
    "semicolons": CLEAN.replace(",", ";").replace("1.5", "1,5"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", " , "),
    "title": "Speakers, spring\n\n" + CLEAN + ",,,,,\n\n",
    "excel hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "other words": CLEAN.replace("path", "Path").replace("gender", "SEX").replace("female", "F"),
    "numbers": CLEAN.replace("34", "34.0").replace("1.5", "0:00:01.5"),
    "quoted": CLEAN.replace("Zoë", '"Zoe\u0308"'),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_manifest_reads_the_same_however_it_was_saved(tmp_path, form):
    (tmp_path / "m.csv").write_bytes(SAVED_AS[form].encode())
    clips = read_corpus(tmp_path / "m.csv")
    assert [
        (c.path, c.speaker, c.age, c.gender, c.options.start_s, c.cells["note"]) for c in clips
    ] == [
        (tmp_path / "in/é.wav", "Zoë", AgeRange(34, 34), "female", 1.5, "x"),
        (tmp_path / "b.wav", "007", AgeRange(60, 69), "male", None, "y"),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"file,age\na.wav,3", "no `path` column"),
        (b"path,age\n", "lists no clips"),
        (b"path,age\na.wav,3\nb.wav,1987", "row 3: age '1987' looks like a year of birth"),
        (b"path,gender\na.wav,0", "row 2: gender '0'"),
        (b"path,age\n,3", "row 2: its path is empty"),
        (b"path,age\na,b.wav,3", "row 2: it has 3 cells"),
        (b'path,age\n"a.wav,3\nb.wav,4', "row 2: its quotes do not pair"),
        (b"path,gender,Gender\na.wav,f,m", "more than one `gender`"),
        (b"path,age,gender\na.wav,34,child", "row 2: age '34' is not a child's"),
        (b'path,start\na.wav,"1,200"', "row 2: start '1,200' could be thousands"),
        (b"path,start,end\na.wav,5,2", "row 2: the end .* must come after"),
        (b"path,channel\na.wav,left", "row 2: channel 'left'"),
        (b"path\n\xe9.wav", "not UTF-8"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(tmp_path, content, message):
    (tmp_path / "m.csv").write_bytes(content)
    with pytest.raises(CorpusError, match=message):
        read_corpus(tmp_path / "m.csv")


def test_a_gender_outside_the_classes_is_reported_and_never_forced(tmp_path, caplog):
    (tmp_path / "m.csv").write_text("path,gender\na.wav,non-binary\nb.wav,\n")
    assert [clip.gender for clip in read_corpus(tmp_path / "m.csv")] == [None, None]
    assert "'non-binary' (1)" in caplog.text


def test_girl_and_boy_are_children_unless_an_age_says_otherwise(tmp_path):
    (tmp_path / "m.csv").write_text("path,age,sex\na.wav,,girl\nb.wav,16,boy\n")
    assert [clip.gender for clip in read_corpus(tmp_path / "m.csv")] == ["child", "male"]


def test_another_name_for_a_column_counts_only_where_the_column_is_missing(tmp_path):
    (tmp_path / "m.csv").write_text("path,speaker,Speaker ID,Sex\na.wav,anna,17,F\n")
    (clip,) = read_corpus(tmp_path / "m.csv").where("SEX", "F")
    assert (clip.speaker, clip.gender) == ("anna", "female")


speaker_lists = st.lists(st.integers(0, 30), min_size=1, max_size=80).map(np.array)


@given(speaker_lists)
def test_folds_and_held_out_sets_never_split_a_speaker_or_empty_a_class(speakers):
    labels = speakers % 3
    folds, held = assign_folds(labels, speakers, 4, seed=0), hold_out(labels, speakers, 0.3, seed=0)
    assert len(set(zip(speakers, folds, held, strict=True))) == len(set(speakers))
    assert set(labels[~held]) == set(labels)


def test_with_no_seed_the_last_share_of_each_class_is_held_out():
    speakers = np.arange(20)
    assert speakers[hold_out(speakers // 10, speakers, 0.3, None)].tolist() == [7, 8, 9, 17, 18, 19]


def test_balanced_weights_make_classes_equal_and_count_four_clips_as_two():
    weights = balanced_weights(np.array([0, 0, 0, 0, 0, 2]), np.array([7, 7, 7, 7, 3, 5]))
    np.testing.assert_allclose(weights, [0.5, 0.5, 0.5, 0.5, 1, 3])
