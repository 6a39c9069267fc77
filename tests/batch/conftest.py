import numpy as np
import pytest
import soundfile

from tests.voices import MAN, RATE, WOMAN, samples_of


@pytest.fixture
def clips(tmp_path, monkeypatch):
    """A folder of forty short clips in the working folder. Every fourth is a two-sided call."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "clips").mkdir()
    he, she = samples_of(MAN), samples_of(WOMAN)
    for number in range(40):
        man, woman = (each[number * 2000 :][: 3 * RATE // 2] for each in (he, she))
        call = np.c_[np.r_[man, 0 * woman], np.r_[0 * man, woman]]
        soundfile.write(f"clips/{number:02}.wav", [man, woman, man, call][number % 4], RATE)
    return tmp_path / "clips"
