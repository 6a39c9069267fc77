import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def corpora():
    """The folder of real labelled speech. Tests that need it are skipped without it."""
    if "VOXAGE_CORPORA" not in os.environ:
        pytest.skip("VOXAGE_CORPORA does not name the corpora")
    return Path(os.environ["VOXAGE_CORPORA"])
