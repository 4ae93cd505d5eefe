import numpy as np
import pytest
from nosmooth_fno import FNO

from nosmooth import SmoothingRegressor
from nosmooth.testing import architecture_checks


@pytest.mark.parametrize("check", architecture_checks(FNO(width=8, depth=2)))
def test_conformance(check):
    check()


def test_it_learns_a_derivative():
    angles = np.random.default_rng(0).uniform(0, 7, (30, 1, 1)) + 0.3 * np.arange(40)[:, None]
    X, y = np.sin(angles), np.cos(angles)
    smoother = SmoothingRegressor(architecture="fno", max_steps=60, random_state=0)
    smoother.set_params(architecture__width=8, architecture__depth=2).fit(X[5:], y[5:])
    assert smoother.score(X[:5], y[:5]) > 0.9
