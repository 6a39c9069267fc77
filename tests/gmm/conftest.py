import numpy as np
import pytest

from voxage.gmm.mixture import Mixture


@pytest.fixture(params=["diagonal", "full"])
def mixture(request):
    rng = np.random.default_rng(3)
    covariances = rng.uniform(0.5, 2, (6, 4))
    if request.param == "full":
        factors = rng.normal(0, 0.5, (6, 4, 4))
        covariances = factors @ factors.mT + covariances[:, None] * np.eye(4)
    return Mixture(rng.dirichlet(np.full(6, 5)), rng.normal(1, 1.5, (6, 4)), covariances)


@pytest.fixture
def frames():
    return np.random.default_rng(4).normal(0.7, 2, (1300, 4)).astype(np.float32)
