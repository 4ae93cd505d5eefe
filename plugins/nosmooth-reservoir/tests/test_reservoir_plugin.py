import numpy as np
import pytest
from nosmooth_reservoir import Reservoir
from reservoirpy import nodes
from scipy.signal import lfilter
from scipy.sparse import csr_array

from nosmooth import Forecaster, SmoothingRegressor
from nosmooth.testing import architecture_checks

SMALL = Reservoir(units=40, leak=1.0, input_scale=0.1)


@pytest.mark.parametrize("check", architecture_checks(SMALL))
def test_conformance(check):
    check()


@pytest.fixture
def driven():
    drive = np.random.default_rng(0).normal(size=(20, 100, 1))
    return drive, lfilter([0.5], [1, -0.5], drive, axis=1)


def test_its_states_are_those_of_reservoirpy(driven):
    smoother = SmoothingRegressor(architecture="reservoir", lookahead=0, random_state=0)
    model = smoother.set_params(architecture__units=30).fit(*driven).architecture_
    node = nodes.Reservoir(
        W=csr_array(tuple(model.recurrent_)).toarray(),
        Win=model.input_scale_ * model.input_,
        bias=model.bias_[:, 0],
        lr=model.leak_,
    )
    x = driven[0][0, : model.window_.context]
    expected = (node.run(x)[-1] - model.centre_) @ model.readout_[0, :-1] + model.readout_[0, -1]
    np.testing.assert_allclose(model.predict(x[None])[0, 0], expected, atol=1e-5)


@pytest.mark.parametrize("lookahead", [None, 0, 3])
def test_it_smooths_a_filtered_input(driven, lookahead):
    X, y = driven
    smoother = SmoothingRegressor(architecture=SMALL, lookahead=lookahead, random_state=0)
    assert smoother.fit(X[4:], y[4:]).score(X[:4], y[:4]) > 0.98


def test_it_forecasts_from_known_inputs(driven):
    X = np.concatenate(driven, axis=2)
    forecaster = Forecaster(architecture=SMALL, exogenous=[0], random_state=0)
    assert forecaster.fit(X[4:, :80], X[4:, 80:]).score(X[:4, :80], X[:4, 80:]) > 0.98
