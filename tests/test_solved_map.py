"""The default's exact readout: far sharper than the network, and never in its way."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import uniform_filter1d

import nosmooth
from nosmooth import Forecaster, SmoothingRegressor
from nosmooth.architectures import Problem, Task
from nosmooth.architectures.patch_attention import handover
from nosmooth.architectures.patch_attention.solved import SolvedMap, typical_error
from nosmooth.data import Examples
from nosmooth.datasets import make_smoothing
from nosmooth.metrics import normalized_rmse

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

SETTINGS = {"max_steps": 450, "batch_size": 12, "device": "cpu", "random_state": 0}


@pytest.fixture(scope="module")
def lorenz():
    X, y = make_smoothing("lorenz63", "x", n_trajectories=70, n_samples=400, random_state=0)
    return X[:60], y[:60], X[60:], y[60:]


@pytest.fixture(scope="module")
def forecaster(lorenz):
    return Forecaster(horizon=40, **SETTINGS).fit(lorenz[0])


@pytest.fixture(scope="module")
def live(lorenz):
    return SmoothingRegressor(lookahead=0, **SETTINGS).fit(*lorenz[:2])


@pytest.fixture(scope="module")
def smoothing_map(lorenz):
    X, y = lorenz[0] / 10, lorenz[1] / 10
    parts = (Examples.from_arrays(X[rows], y[rows]) for rows in (np.s_[:50], np.s_[50:]))
    model = SolvedMap(context=64, units=450).fit(Problem(Task("smoothing", 1, 2), *parts))
    model.tolerance_ = 0.05
    return model


def by_the_network(model, X, **options):
    architecture = model.architecture_
    solved, architecture.solved_ = architecture.solved_, None
    try:
        return model.predict(X, **options)
    finally:
        architecture.solved_ = solved


def test_it_finds_a_known_nonlinear_filter():
    rng = np.random.default_rng(0)
    angles = rng.uniform(0, 7, (80, 1, 2)) + np.arange(100)[:, None] * [0.11, 0.19]
    x = np.sin(angles).sum(axis=2, keepdims=True).astype(np.float32)
    y = x * (np.cos(angles) @ [[0.11], [0.19]]).astype(np.float32)  # x times its derivative
    parts = (Examples.from_arrays(x[rows], y[rows]) for rows in (np.s_[:60], np.s_[60:70]))
    model = SolvedMap(context=32).fit(Problem(Task("smoothing", 1, 1), *parts))
    assert_allclose(model.smooth(x[70:]), y[70:], atol=2e-3)


def test_a_burst_of_noise_spoils_no_answer_that_a_clean_window_can_give(smoothing_map, lorenz):
    X = lorenz[2][:1] / 10
    noisy = X.copy()
    noisy[:, 150:200] += 0.1 * np.random.default_rng(0).standard_normal((50, 1))
    y, outside = smoothing_map.smooth(noisy), np.r_[:128, 222:400]
    assert np.isnan(y[:, 155:195]).all()
    assert_allclose(y[:, outside], lorenz[3][:1, outside] / 10, atol=0.02)


def test_a_sharp_map_that_fails_on_one_rare_state_is_preferred_to_a_blunt_one():
    examples = Examples.from_arrays(*np.zeros((2, 30, 250, 1)))
    error_of = typical_error(Problem(Task("smoothing", 1, 1), examples, examples), context=64)

    def sharp(x):
        y = x + 1e-5
        y[0, :10] = 0.1
        return y

    blunt = SimpleNamespace(smooth=lambda x: x + 1e-3)
    assert error_of(SimpleNamespace(smooth=sharp)) < error_of(blunt) / 10


@pytest.mark.parametrize("doubted", [[0], [4999], [47, 48], [9, 2000, 2001, 4990]])
def test_the_network_reads_only_around_what_is_doubted_in_a_long_record(doubted):
    x = np.random.default_rng(0).standard_normal((2, 5000, 1))
    answers, read = np.zeros_like(x), []
    answers[1, doubted] = np.nan

    def network(stretches):
        read.append(stretches.size)
        return uniform_filter1d(stretches, 17, axis=1)

    y = handover.smooth(SimpleNamespace(smooth=lambda _: answers.copy()), network, 8, x)
    assert_allclose(y, np.where(np.isnan(answers), uniform_filter1d(x, 17, axis=1), 0))
    assert sum(read) <= 64 * len(doubted)


def test_a_clean_forecast_has_a_fifth_of_the_networks_error(forecaster, lorenz):
    past, future = lorenz[2][:, :200], lorenz[2][:, 200:240]
    ours, network = forecaster.predict(past), by_the_network(forecaster, past)
    assert normalized_rmse(future, ours) < normalized_rmse(future, network) / 5


@pytest.mark.parametrize("change", ["noise", "another system"])
def test_the_network_answers_input_unlike_the_training_data(forecaster, lorenz, change):
    past = lorenz[2][:, :200].copy()
    noise = 0.1 * np.random.default_rng(0).standard_normal(past[0].shape)
    past[0] = past[0] + noise if change == "noise" else 15 * np.sin(np.arange(200) / 3)[:, None]
    ours = forecaster.predict(past, horizon=60)
    network = by_the_network(forecaster, past, horizon=60)
    assert_allclose(ours[0], network[0], atol=1e-2)
    assert_allclose(ours[1:], forecaster.predict(past[1:], horizon=60), atol=1e-2)


def test_a_longer_forecast_starts_with_the_shorter_and_goes_on_from_it(forecaster, lorenz):
    past = lorenz[2][:, :200]
    short, long = (forecaster.predict(past, horizon=steps) for steps in (40, 60))
    assert_array_equal(long[:, :40], short)
    onward = by_the_network(forecaster, np.concatenate([past, short], axis=1), horizon=20)
    assert_allclose(long[:, 40:], onward, atol=1e-2)


def test_a_live_smoother_reads_nothing_later_even_to_hand_over(live, lorenz):
    X = lorenz[2]
    noisy = X.copy()
    noisy[:, 300:] += np.random.default_rng(0).standard_normal(noisy[:, 300:].shape)
    assert live.architecture_.solved_ is not None
    assert_allclose(live.predict(noisy)[:, :300], live.predict(X)[:, :300], atol=1e-3)
    assert_allclose(live.predict(noisy)[:, 320:], by_the_network(live, noisy)[:, 320:], atol=1e-3)


def test_it_is_saved_with_the_model(forecaster, lorenz, tmp_path):
    forecaster.save(tmp_path / "model")
    loaded = nosmooth.load(tmp_path / "model")
    assert loaded.architecture_.solved_ is not None
    assert_array_equal(loaded.predict(lorenz[2]), forecaster.predict(lorenz[2]))
