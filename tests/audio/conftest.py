import pytest

from tests.audio.files import FORMATS, SPEECH, encode


@pytest.fixture(scope="session")
def encoded():
    """Twenty seconds of speech in each format."""
    return {name: encode(SPEECH, *spec) for name, spec in FORMATS.items()}


@pytest.fixture(autouse=True)
def nothing_is_printed(capfd):
    yield
    assert capfd.readouterr().err == ""
