import pytest

from tests.server.serving import PUBLIC_URL, Server


@pytest.fixture(scope="session")
def plain(tmp_path_factory):
    """`voxage serve`, with no token and no options."""
    with Server(tmp_path_factory.mktemp("plain"), token=None) as server:
        yield server


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    options = f"--public-url={PUBLIC_URL}", "--audiosocket-port=0", "--audiosocket-allow=127.0.0.1"
    with Server(tmp_path_factory.mktemp("server"), *options) as server:
        yield server
