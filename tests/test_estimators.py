"""The estimators' contract, on a system that `linear` learns exactly."""

import pickle
import time
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from nosmooth import DataWarning, Forecaster, RolloutWarning, SkillWarning, SmoothingRegressor
from nosmooth.architectures import Architecture
from nosmooth.data import preparation, splits
from nosmooth.estimators import fitting
from nosmooth.metrics import r2

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")
STEPS = np.arange(600.0)


class Gain(Architecture):
    """Multiplies the last samples that it reads, and keeps the problem that it was set."""

    features = ()

    def __init__(self, gain=1.0, channels=None, delay=0.0):
        self.gain, self.channels, self.delay = gain, channels, delay

    def fit(self, problem):
        self.task_, self.window_, self.problem_ = problem.task, problem.window(1), problem
        return self

    def predict(self, x):
        time.sleep(self.delay)
        return self.gain * x[:, -self.window_.block :, : self.channels or self.task_.n_outputs]


def smoother(**params):
    return SmoothingRegressor(
        **{"architecture": "linear", "context": 12, "random_state": 0} | params
    )


def forecaster(**params):
    return Forecaster(**{"architecture": "linear", "context": 12, "random_state": 0} | params)


def frames(waves, times, index=None, noise=0):
    x, y = waves(times)
    x = x + noise * np.random.default_rng(0).normal(size=x.shape)
    index = pd.Index(times, name="t") if index is None else index
    return pd.DataFrame(x, index, ["x"]), pd.DataFrame(y, index, ["u", "v"])


def error(pred, true):
    return np.sqrt(np.mean(((np.asarray(pred) - np.asarray(true)) / [1, 30]) ** 2))


@pytest.fixture(scope="module")
def timed(waves):
    return smoother().fit(*frames(waves, STEPS, noise=1e-3))


@pytest.fixture(scope="module")
def rolling(waves):
    return forecaster(horizon=10).fit(frames(waves, STEPS)[1])


@pytest.fixture(scope="module")
def driven():
    """A record of y' = 0.9 y + 0.5 u, for a white input u, and its forecaster."""
    u, y = np.random.default_rng(0).normal(size=900), np.zeros(900)
    for i in range(1, 900):
        y[i] = 0.9 * y[i - 1] + 0.5 * u[i]
    record = pd.DataFrame({"u": u, "y": y})
    return record, forecaster(horizon=8, exogenous=["u"]).fit(record[:700])


def test_results_come_back_in_the_callers_container(waves):
    dates = pd.date_range("2021-03-20", periods=600, freq="h", tz="Europe/Paris", name="when")
    X, y = frames(waves, STEPS, dates)
    model = smoother().fit(X, y)
    pd.testing.assert_frame_equal(model.predict(X), y, atol=0.05)
    pd.testing.assert_frame_equal(
        model.predict(X["x"].tz_convert("UTC")), y.tz_convert("UTC"), atol=0.05
    )
    assert error(model.predict(X.to_numpy()), y) < 1e-3
    assert [part.shape for part in model.predict([X[:50], X[:80]])] == [(50, 2), (80, 2)]
    array = xr.DataArray(X.rename_axis(index="time", columns="sensor")).T
    assert model.predict(array).dims == ("sensor", "time")
    assert error(model.predict(array).sel(sensor=["u", "v"]).T, y) < 1e-3
    assert smoother().fit(X, y["v"]).predict(X).name == "v"

    future = forecaster(horizon=5).fit(y).predict(y[:-5])
    pd.testing.assert_frame_equal(future, y[-5:], atol=0.05, check_freq=False)


def test_tensors_come_back_as_tensors(waves):
    torch = pytest.importorskip("torch")
    X, y = (torch.tensor(a, requires_grad=True) for a in waves(STEPS[:60], 30))
    torch.testing.assert_close(smoother().fit(X, y).predict(X), y, atol=0.05, rtol=0)


@given(st.permutations(["u", "v"]), st.integers(1, 5), st.integers(0, 99))
def test_forecasts_ignore_channel_order_and_batch(waves, rolling, columns, count, seed):
    rng = np.random.default_rng(seed)
    records = [frames(waves, STEPS[i : i + rng.integers(30, 50)])[1] for i in range(count)]
    records = [record.mask(rng.random(record.shape) < 0.1) for record in records]
    together = rolling.predict([record[columns] for record in records])
    for record, found in zip(records, together, strict=True):
        pd.testing.assert_frame_equal(found, rolling.predict(record), atol=1e-3)


@given(st.integers(1, 6), st.floats(0, 0.5), st.integers(0, 99))
def test_smoothing_ignores_the_batch_and_never_returns_nan(waves, timed, count, missing, seed):
    rng = np.random.default_rng(seed)
    X = waves(STEPS[:70], count, seed)[0]
    X[rng.random(X.shape) < missing] = X[0, 20:45] = np.nan
    together = timed.predict(X)
    assert np.isfinite(together).all()
    assert_allclose(together, [timed.predict(x) for x in X], atol=1e-2)


@pytest.mark.parametrize("grid", ["finer", "coarser", "jittered", "thinned"])
def test_it_is_an_operator(waves, timed, grid):
    rng = np.random.default_rng(0)
    times = {
        "finer": np.arange(0, 300, 0.37),
        "coarser": STEPS[::2],
        "jittered": STEPS + rng.uniform(-0.3, 0.3, 600),
        "thinned": STEPS[rng.random(600) > 0.1],
    }[grid]
    X, y = frames(waves, times)
    assert error(timed.predict(X), y) < 5e-3


def test_fit_takes_jitter_gaps_and_y_on_its_own_grid(waves):
    rng = np.random.default_rng(0)
    X = frames(waves, STEPS + rng.uniform(-0.3, 0.3, 600))[0].mask(rng.random((600, 1)) < 0.1)
    y = frames(waves, np.arange(0.3, 599, 1.7))[1]
    model = smoother().fit(X, y.mask(rng.random(y.shape) < 0.1))
    assert model.dt_ == pytest.approx(1, rel=2e-3)
    assert error(*model.evaluate(X, y)) < 0.01
    with pytest.raises(ValueError, match="Cut both to the span that they share"):
        smoother().fit(X, y.iloc[:200])


def test_times_need_a_step_of_their_kind(waves, timed):
    X, y = frames(waves, STEPS, pd.Index(STEPS / 10))
    with pytest.raises(ValueError, match="dt="):
        smoother().fit(X.to_numpy(), y.to_numpy()).predict(X)
    assert error(smoother(dt=0.1).fit(X.to_numpy(), y.to_numpy()).predict(X[::2]), y[::2]) < 0.02
    with pytest.raises(ValueError, match="are dates, but"):
        timed.predict(X.set_index(pd.to_timedelta(X.index, "s")))
    with pytest.raises(ValueError, match="no two rows are adjacent"):
        smoother().fit(X.reset_index(drop=True)[::5], y.reset_index(drop=True)[::5])


def test_nothing_is_read_across_a_long_gap(waves, timed):
    X = waves(STEPS[:120])[0]
    X[50:70] = np.nan
    changed = np.concatenate([X[:70], -X[70:]])
    assert_array_equal(timed.predict(X)[:70], timed.predict(changed)[:70])
    assert_allclose(timed.predict(X)[50:70], np.tile(timed.y_mean_, (20, 1)))
    far = frames(waves, np.append(STEPS[:50], 1e12 + STEPS[:50]))[0]
    assert_allclose(timed.predict(far).iloc[50:], timed.predict(far.iloc[50:]), atol=1e-3)


@pytest.mark.parametrize("lookahead", [0, 3])
@pytest.mark.parametrize("jitter", [0, 0.3])
def test_later_samples_change_nothing_beyond_the_lookahead(waves, lookahead, jitter):
    rng = np.random.default_rng(0)
    model = smoother(lookahead=lookahead).fit(*frames(waves, STEPS, noise=1e-3))
    X, y = frames(waves, STEPS[:90] + jitter * rng.uniform(-1, 1, 90))
    assert error(model.predict(X).iloc[20:-5], y.iloc[20:-5]) < 0.02
    X = X.mask(rng.random(X.shape) < 0.25)
    for cut in range(30, 45):
        for later in (-X.iloc[cut:], np.nan * X.iloc[cut:]):
            # Off the grid, steps at the training step are not quite rows.
            safe = cut - lookahead - (1 if jitter and lookahead else 0)
            changed = model.predict_interval(pd.concat([X.iloc[:cut], later]))
            for new, old in zip(changed, model.predict_interval(X), strict=True):
                assert_allclose(new.iloc[:safe], old.iloc[:safe], atol=1e-3)


def test_forecasts_compose_and_answer_at_any_times(waves, rolling):
    past = frames(waves, STEPS[:50])[1]
    assert error(rolling.predict(past, horizon=300), waves(STEPS[50:350])[1]) < 0.01
    times = [49.25, 51.5, 60.0, 77.7]
    found = rolling.predict(past, times=times)
    assert list(found.index) == times
    assert error(found, waves(times)[1]) < 1e-3
    assert error(rolling.predict(past.to_numpy(), times=[52, 55]), waves([52, 55])[1]) < 1e-3
    fine = frames(waves, np.arange(0, 49.6, 0.5))[1]
    assert error(rolling.predict(fine, horizon=3), waves([50.5, 51.5, 52.5])[1]) < 1e-3
    with pytest.raises(ValueError, match="follows the end of X"):
        rolling.predict(past, times=[49.0, 50.0])


def test_a_forecast_starts_from_the_last_measured_row(waves, rolling):
    pasts = waves(STEPS[:50], 3)[1]
    pasts[1, -4:] = pasts[2, -30:] = np.nan
    assert error(rolling.predict(pasts), waves(STEPS[50:60], 3)[1]) < 1e-3
    widths = np.subtract(*rolling.predict_interval(pasts)[::-1])[:, -1, 0]
    assert widths[0] < 0.01 < 1 < widths[1]


def test_the_context_fits_in_the_pasts_given(waves):
    y = waves(STEPS[:90], 30)[1]
    model = Forecaster("linear", random_state=0).fit(y[:, :6], y[:, 6:])
    assert model.horizon_ == 84
    assert model.architecture_.window_.context <= 6
    assert model.score(y[:, :6], y[:, 6:]) > 0.99


def test_a_rather_short_past_is_padded_aloud(waves, rolling):
    past = waves(STEPS[:8])[1]
    with pytest.warns(DataWarning, match="spans 8 samples .* reads 12"):
        found = rolling.predict(past)
    assert_array_equal(found, rolling.predict(np.pad(past, ((4, 0), (0, 0)), "edge")))


def test_exogenous_channels_drive_the_forecast(driven):
    record, model = driven
    past, future = record[:750], record[750:780]
    found = model.predict(past, horizon=30, future=future[["u"]])
    pd.testing.assert_frame_equal(found, future[["y"]], atol=0.01)
    for known in (future.to_numpy(), future["u"].to_numpy()):
        assert_allclose(model.predict(past.to_numpy(), 30, future=known), found)
    assert min(model.score(past, future), model.score(record[700:])) > 0.9999
    with pytest.raises(ValueError, match="5 steps short"):
        model.predict(past, future=future[:3])
    with pytest.raises(ValueError, match=r"\['u'\] must be known"):
        model.predict(past)


def test_a_backtest_is_predict_from_each_origin(waves, rolling):
    rng = np.random.default_rng(0)
    record = frames(waves, STEPS[:120] + rng.uniform(-0.3, 0.3, 120))[1]
    record = record.mask(rng.random(record.shape) < 0.2)
    result = rolling.backtest(record, horizon=6, stride=7, start=30)
    assert result.origin.isin(record.index[29::7]).all()
    assert len(result.origin) > 8
    for origin, found in zip(result.origin, result.y_pred, strict=True):
        assert_allclose(found, rolling.predict(record.loc[:origin], horizon=6), atol=1e-3)
    assert result.to_frame()["pred"].shape == (6 * len(result.origin), 2)


def test_all_candidates_face_the_same_origins(waves, rolling):
    records = [waves(STEPS[:n])[1] for n in (300, 5, 90, 300)]
    other = forecaster(horizon=10, context=40, max_gap=0).fit(records[0])
    ours, theirs = rolling.backtest(records), other.backtest(records)
    assert_array_equal(ours.origin, theirs.origin)
    assert_array_equal(np.unique(ours.trajectory), [0, 2, 3])
    for i, origin, true in zip(ours.trajectory, ours.origin, ours.y_true, strict=True):
        assert_array_equal(true, records[i][origin + 1 : origin + 11])


def test_a_backtest_is_in_order_whatever_the_records(waves, rolling):
    record = frames(waves, STEPS)[1]
    record.iloc[150:170] = record.iloc[400:420] = np.nan
    result = rolling.backtest([record, record.to_numpy()], stride=20)
    assert len(result.origin) > 20
    assert result.to_frame().index.is_monotonic_increasing
    assert error(result.y_pred, result.y_true) < 1e-3


def autoregression(n, length, seed):
    x = np.random.default_rng(seed).normal(size=(n, length, 2)) * [1, 50]
    for i in range(1, length):
        x[:, i] += 0.8 * x[:, i - 1]
    return x


def test_forecast_intervals_cover_each_lead_and_beyond():
    train, fresh, test = (autoregression(n, 60, n) for n in (300, 1000, 4000))
    model = forecaster(context=2).fit(train[:, :20], train[:, 20:26])
    model.calibrate(fresh[:, :20], fresh[:, 20:26])
    lower, upper = model.predict_interval(test[:, :20], 0.9, horizon=40)
    covered = ((lower <= test[:, 20:]) & (test[:, 20:] <= upper)).mean(axis=0)
    assert np.mean(np.abs(covered[:6] - 0.9) <= 0.03) >= 0.9
    assert covered[6:].min() > 0.88
    # The first step's error is the innovation itself.
    assert_allclose((upper - lower)[0, 0] / 2, [1.645, 50 * 1.645], rtol=0.08)


def test_smoothing_intervals_cover_and_widen_in_gaps():
    y, test = autoregression(150, 100, 0), autoregression(600, 100, 1)
    rng = np.random.default_rng(2)
    model = smoother(context=4).fit(y + rng.normal(size=y.shape) * [0.3, 15], y)
    X = test + rng.normal(size=test.shape) * [0.3, 15]
    X[:, 30:34] = X[:, 60:85] = np.nan
    lower, upper = model.predict_interval(X, coverage=0.8)
    covered, width = (lower <= test) & (test <= upper), (upper - lower)[0, :, 0]
    for rows in (slice(0, 25), slice(30, 34), slice(60, 85)):
        assert 0.75 < covered[:, rows].mean() < 0.9
    assert width[10] < width[31] / 2 < width[31] < width[70]


def test_score_is_r2_of_evaluate(waves, timed):
    X, y = waves(STEPS[:80], 4, seed=5)
    y = y + np.random.default_rng(0).normal(size=y.shape)
    y[0, :9, 1] = np.nan
    assert timed.score(X, y) == pytest.approx(r2(y, timed.predict(X)))
    ragged = [X[0], X[1, :30]], [y[0], y[1, :30]]
    assert timed.score(*ragged) == pytest.approx(r2(*timed.evaluate(*ragged)))


def test_offsets_constants_and_integers_just_work(waves):
    x, y = waves(STEPS)
    X = np.column_stack([x + 1e9, np.full(600, 0.1)])
    y = np.column_stack([y[:, 0] * 1e-3 - 1e9, np.full(600, 0.7)])
    for array in (X, y):
        array.setflags(write=False)
    found = smoother().fit(X, y).predict(X)
    assert_allclose(found[:, 0], y[:, 0], rtol=0, atol=1e-5)
    assert_array_equal(found[:, 1], 0.7)
    counts = np.round(1e4 * x).astype(np.int16)
    assert forecaster(horizon=3).fit(counts).score(counts) > 0.999


def test_bad_input_says_what_and_where(waves, timed, rolling):
    X, y = frames(waves, STEPS)
    infinite = waves(STEPS[:30], 3)[0]
    infinite[2, 7] = np.inf
    for call, message in [
        (lambda: timed.predict(infinite), "channel 0 of trajectory 2, is infinite at row 7"),
        (lambda: timed.predict(y), r"lacks the channels \['x'\]"),
        (lambda: timed.predict(np.zeros((9, 3))), "has 3 features"),
        (lambda: timed.predict(X * np.nan), "channel 'x', has no value at all"),
        (lambda: timed.predict_interval(X, 90), "between 0 and 1"),
        (lambda: smoother().predict(X), "not fitted"),
        (lambda: smoother().fit(X, y.assign(v=np.nan)), r"y has no value .* \['v'\]"),
        (lambda: smoother().fit(X.to_numpy(), y.to_numpy()[1:]), "600 samples and y has 599"),
        (lambda: smoother(context=0).fit(X, y), "context"),
        (lambda: smoother(max_gap=-1).fit(X, y), "max_gap"),
        (lambda: smoother(architecture=Gain(), lookahead=0).fit(X, y), "Gain .* lookahead"),
        (lambda: smoother(architecture=Gain(channels=1)).fit(y, y), r"Gain .* shape \(2, 12, 1\)"),
        (lambda: forecaster().fit(X), "set horizon"),
        (lambda: forecaster(horizon=50).fit(X.iloc[:20]), "too short"),
        (lambda: forecaster(horizon=5, exogenous=["w"]).fit(y), "'w', but X has only"),
        (lambda: forecaster().fit(y, y), "must be the future"),
        (lambda: rolling.predict(y.iloc[:4]), "too short"),
        (lambda: rolling.score(y.iloc[:9]), "too short for a backtest"),
        (lambda: rolling.predict(y, horizon=10**12), "limit is 8 GiB"),
        (lambda: rolling.predict(y, times=[1e15]), "limit is 8 GiB"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_a_failed_fit_keeps_the_earlier_one(waves):
    X, y = waves(STEPS)
    model = smoother().fit(X, y)
    before = model.predict(X)
    with pytest.raises(FloatingPointError, match=r"Gain .* not finite"):
        model.set_params(architecture=Gain(np.nan)).fit(X, X)
    assert_array_equal(model.predict(X), before)


def test_an_absent_device_is_named(waves):
    with pytest.raises(ValueError, match="'cuda:99' is not available"):
        smoother(device="cuda:99").fit(*waves(STEPS))


def test_faults_are_reported_with_their_rows_and_left_out(waves):
    X, y = frames(waves, STEPS)
    X.iloc[100:140] = -9999
    with pytest.warns(DataWarning, match="channel 'x', rows 100 to 139") as caught:
        model = smoother().fit(X, y)
    assert [warning.filename for warning in caught] == [__file__]
    assert error(model.predict(X.iloc[200:]), y.iloc[200:]) < 1e-3
    with pytest.warns(DataWarning, match="rows 100 to 139"):
        model.predict(X)


@pytest.mark.parametrize("change", [lambda v: 1000 * v, lambda v: v / 57, lambda v: v + 273])
def test_other_units_get_one_warning_naming_the_channel(waves, rolling, change):
    record = frames(waves, STEPS)[1]
    with pytest.warns(DataWarning, match="channel 'v'") as caught:
        rolling.predict(record.assign(v=change(record["v"])))
    assert len(caught) == 1
    assert "'u'" not in str(caught[0].message)


def test_times_in_other_units_are_reported(waves, timed):
    X = frames(waves, STEPS[:50], pd.Index(60 * STEPS[:50]))[0]
    with pytest.warns(DataWarning, match="60 steps apart"):
        timed.predict(X)


@pytest.mark.parametrize(("gain", "message"), [(1.05, "leaves the training"), (0.9, "collapses")])
def test_a_rollout_that_fails_is_reported(waves, gain, message):
    record = waves(STEPS)[0]
    model = forecaster(architecture=Gain(gain), horizon=1).fit(record)
    with pytest.warns(RolloutWarning, match=message):
        model.predict(record, horizon=300)


def test_a_fit_without_skill_points_to_diagnose():
    X, y = np.random.default_rng(0).normal(size=(2, 900))
    with pytest.warns(SkillWarning, match="observability.diagnose"):
        assert smoother().fit(X, y).validation_error_ == pytest.approx(1, abs=0.2)


def test_max_time_leaves_room_to_calibrate_and_bounds_it(waves):
    X = waves(STEPS[:300], 1000)[0]
    started = time.monotonic()
    model = smoother(architecture=Gain(), max_time=1000).fit(X[:30], X[:30])
    assert started + 900 < model.architecture_.problem_.options.deadline < time.monotonic() + 999
    hurried = smoother(architecture=Gain(delay=0.01), max_time=1e-3).fit(X, X)
    assert hurried.validation_error_ < 1e-5


@pytest.mark.parametrize("store", ["memmap", "dask"])
def test_a_store_is_never_read_whole(waves, tmp_path, monkeypatch, store):
    for module in (preparation, fitting):
        monkeypatch.setattr(module, "RESIDENT_VALUES", 2**20)
    monkeypatch.setattr(preparation, "SAMPLE_VALUES", 2**16)
    monkeypatch.setattr(splits, "MOST_VALUES", 2**17)
    monkeypatch.setattr("nosmooth.data.parts.CHUNK_VALUES", {True: 2**16, False: 2**18})
    monkeypatch.setattr("nosmooth.data.parts.GROUP_VALUES", 2**16)
    X = np.lib.format.open_memmap(tmp_path / "x.npy", "w+", float, (4000, 200, 8))
    X.reshape(40, 100, 200, 8)[:] = waves(STEPS[:200], 100)[0]
    if store == "dask":
        array = pytest.importorskip("dask.array").from_array(X, (100, -1, -1), name=False)
        X = xr.DataArray(array, dims=("trajectory", "time", "channel"))
    tracemalloc.start()
    try:
        model = smoother(architecture=Gain()).fit(X, X)
        assert model.score(X, X) == pytest.approx(1)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert store == "dask" or peak < X.nbytes / 3  # dask copies what from_array is given
    problem = model.architecture_.problem_
    assert problem.train.x.size < X.size / 8
    assert not np.array_equal(problem.reload(np.random.default_rng(1)).x, problem.train.x)


def test_state_and_pickle_restore_the_model(driven):
    record, model = driven
    copies = Forecaster().set_state(model.get_state()), pickle.loads(pickle.dumps(model))
    for copy in copies:
        with warnings.catch_warnings(action="error"):
            assert_array_equal(copy.backtest(record).y_pred, model.backtest(record).y_pred)
