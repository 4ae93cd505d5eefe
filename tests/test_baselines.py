import time
from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import lfilter
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor

from nosmooth.architectures import Analog, Constant, Linear, Problem, Task, TrainingOptions
from nosmooth.architectures.selection import thinned
from nosmooth.data import Examples


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def pose(x, y, *, horizon=0, lookahead=None, held_out=2, context=None):
    task = Task(
        "forecasting" if horizon else "smoothing", x.shape[2], y.shape[2], horizon, lookahead
    )
    train, validation = (
        Examples.from_arrays(x[part], y[part]) for part in (np.s_[held_out:], np.s_[:held_out])
    )
    return Problem(task, train, validation, context)


def noise(rng, *shape):
    return rng.standard_normal(shape, np.float32)


def waves(rng, n_records, length):
    phases = rng.uniform(0, 2 * np.pi, (2, n_records, 1, 1))
    steps = np.arange(length)[:, None]
    return (np.sin(0.1 * steps + phases[0]) + np.sin(0.23 * steps + phases[1])).astype(np.float32)


def forecast(model, past, horizon):
    return model.forecast(past, np.zeros((len(past), horizon, 0), np.float32))


def test_constant_repeats_the_last_value_or_gives_the_measured_mean(rng):
    x, y = noise(rng, 5, 20, 2), 3 + noise(rng, 5, 20, 2)
    y[:, ::3, 0] = np.nan
    smoothed = Constant().fit(pose(x, y)).smooth(x)
    np.testing.assert_allclose(smoothed - np.nanmean(y[2:], axis=(0, 1)), 0, atol=1e-5)
    ahead = forecast(Constant().fit(pose(x, x, horizon=3)), x, 7)
    np.testing.assert_array_equal(ahead, x[:, [-1] * 7])


def test_linear_is_scikit_learns_ridge(rng):
    x, y = noise(rng, 6, 50, 2), 1 + noise(rng, 6, 50, 3)
    problem = pose(x, y, context=4, lookahead=1)
    model = Linear(alpha=0.3).fit(problem)
    windows, targets = (a.reshape(len(a), -1) for a in model.window_.draw(problem.train, 999, rng))
    ridge = Ridge(alpha=0.3 * len(windows)).fit(windows, targets)
    expected = ridge.predict(x[:, :4].reshape(6, -1))
    np.testing.assert_allclose(model.predict(x[:, :4])[:, 0], expected, atol=1e-5)


@pytest.mark.parametrize("missing", [0, 0.02, 0.6])
def test_linear_finds_a_delay_whatever_is_missing(rng, missing):
    x = noise(rng, 10, 200, 1)
    truth = np.concatenate([lfilter([0] * 11 + [1], 1, x, axis=1), 2 + x], axis=2)
    y = np.where(rng.random(truth.shape) < missing, np.nan, truth)
    model = Linear().fit(pose(x[1:], y[1:], lookahead=0))
    np.testing.assert_allclose(model.smooth(x[:1])[0, 11:], truth[0, 11:], atol=0.02)


def test_linear_continues_waves_and_degrades_gently_under_noise(rng):
    x = waves(rng, 30, 100)
    model = Linear().fit(pose(x, x, horizon=10, context=32))
    fresh = waves(rng, 8, 532)
    np.testing.assert_allclose(forecast(model, fresh[:, :32], 500), fresh[:, 32:], atol=1e-3)

    rough = lfilter(*[[1e-3], np.poly([0.8] * 6)], noise(rng, 40, 400, 1), axis=1)[:, 100:]
    x = (rough / rough.std()).astype(np.float32)
    model = Linear().fit(pose(x, x, horizon=4, context=32))
    clean = forecast(model, x[:, :32], 4) - x[:, 32:36]
    noisy = forecast(model, x[:, :32] + 0.01 * noise(rng, 40, 32, 1), 4) - x[:, 32:36]
    assert clean.std() < 0.01
    assert noisy.std() < 0.15


def test_linear_uses_known_inputs(rng):
    drive = noise(rng, 8, 100, 1)
    x = np.concatenate([lfilter([0.5], [1, -0.8], drive, axis=1), drive], axis=2).astype("f")
    model = Linear().fit(pose(x, x[:, :, :1], horizon=5))
    np.testing.assert_allclose(model.forecast(x[:, :70], drive[:, 70:]), x[:, 70:, :1], atol=1e-3)


def test_linear_extrapolates_growth_but_never_overflows():
    x = (1.05 ** np.arange(60) * np.linspace(0.05, 0.1, 6)[:, None])[:, :, None].astype("f")
    ahead = forecast(Linear().fit(pose(x, x, horizon=4)), x, 5000)
    np.testing.assert_allclose(ahead[:, 9], x[:, -1] * 1.05**10, rtol=1e-2)
    assert np.abs(ahead).max() < 12 * x.max()


def test_linear_reads_delays_of_many_correlated_channels(rng):
    x = waves(rng, 8, 80) * noise(rng, 128)
    model = Linear().fit(pose(x, x, horizon=4))
    np.testing.assert_allclose(forecast(model, x[:, :76], 4), x[:, 76:], atol=1e-2)


@pytest.mark.parametrize("weights", ["uniform", "kernel"])
def test_analog_matches_a_search_by_brute_force(rng, weights):
    x, y = noise(rng, 6, 50, 2), noise(rng, 6, 50, 3)
    problem = pose(x, y, context=3, lookahead=0)
    model = Analog(n_neighbors=5, weights=weights).fit(problem)
    windows, targets = (a.reshape(len(a), -1) for a in model.window_.draw(problem.train, 999, rng))
    rule = (lambda d: np.exp(-((d / d[:, :1]) ** 2))) if weights == "kernel" else weights
    oracle = KNeighborsRegressor(5, weights=rule, algorithm="brute").fit(windows, targets)
    queries = noise(rng, 20, 3, 2)
    expected = oracle.predict(queries.reshape(20, -1))
    np.testing.assert_allclose(model.predict(queries)[:, 0], expected, atol=1e-4)


def test_no_point_is_its_own_analog_in_validation(rng):
    """Were one, a single neighbour would seem to predict pure noise perfectly."""
    x, y = noise(rng, 1, 2000, 2), noise(rng, 1, 2000, 1)
    held = (np.arange(2000) >= 1500)[:, None]
    train, validation = (Examples.from_arrays(x, np.where(m, np.nan, y)) for m in (held, ~held))
    model = Analog().fit(Problem(Task("smoothing", 2, 1), train, validation))
    assert model.n_neighbors_ >= 16
    assert abs(np.corrcoef(model.smooth(x)[0, 1600:, 0], y[0, 1600:, 0])[0, 1]) < 0.2


def test_analog_forecasts_a_map_that_no_line_can(rng):
    x = [rng.uniform(-1, 1, (20, 1))]
    for _ in range(99):
        x.append(1 - 1.9 * x[-1] ** 2)
    x = np.stack(x, axis=1).astype(np.float32)
    model = Analog().fit(pose(x[4:], x[4:], horizon=2))
    np.testing.assert_allclose(forecast(model, x[:4, :50], 2), x[:4, 50:52], atol=0.03)


def test_thinning_keeps_disjoint_unbroken_pieces():
    x = np.arange(30_000, dtype=np.float32).reshape(3, -1, 1)
    problem = pose(x, x, held_out=1)
    kept = thinned(problem, 2000, problem.window(8)).train
    assert 1500 < len(np.unique(kept.x)) == len(kept.x) <= 2000
    for piece, _ in kept.records():
        assert (np.diff(piece[:, 0]) == 1).all()
        assert piece[0] // 10_000 == piece[-1] // 10_000


@pytest.mark.parametrize("kind", [Constant, Linear, Analog])
@pytest.mark.parametrize("scale", [0, 1])
@pytest.mark.parametrize("length", [1, 2, 3, 10])
def test_tiny_and_flat_data_fit_without_validation(rng, kind, scale, length):
    x = scale * noise(rng, 1, length, 3)
    assert np.isfinite(kind().fit(pose(x, x, held_out=0)).smooth(x)).all()
    if length > 1:
        assert np.isfinite(forecast(kind().fit(pose(x, x, horizon=4, held_out=0)), x, 9)).all()


@pytest.mark.parametrize("kind", [Linear, Analog])
def test_targets_that_no_long_window_reaches_are_still_learned(rng, kind):
    x = noise(rng, 200, 6, 1)
    y = np.where(np.arange(6)[:, None] == 0, x, np.nan)
    model = kind().fit(pose(x, y, lookahead=0, context=4, held_out=20))
    assert (model.smooth(x) - x).std() < 0.2


@pytest.mark.parametrize("kind", [Linear, Analog])
def test_the_search_ends_at_the_deadline(rng, kind):
    x = waves(rng, 10, 100)
    problem = pose(x, x, horizon=4)
    late = replace(problem, options=TrainingOptions(deadline=time.monotonic()))
    assert kind().fit(late).window_.context < kind().fit(problem).window_.context


@pytest.mark.parametrize(
    "model", [Linear(alpha=-1), Analog(n_neighbors=0), Analog(weights="distance")], ids=repr
)
def test_bad_parameters_are_refused_by_name(rng, model):
    x = noise(rng, 3, 10, 1)
    with pytest.raises(ValueError, match=repr(model).split("(")[1].split("=")[0]):
        model.fit(pose(x, x))
