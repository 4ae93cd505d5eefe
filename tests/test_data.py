"""The data layer: containers, times, resampling, faults and splits."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import make_interp_spline

from nosmooth.architectures.problem import Task
from nosmooth.data import as_arrays
from nosmooth.data.channels import Channels
from nosmooth.data.containers import read
from nosmooth.data.faults import Habits
from nosmooth.data.limits import check_memory
from nosmooth.data.parts import pair
from nosmooth.data.reports import Report
from nosmooth.data.resampling import resample
from nosmooth.data.splits import split
from nosmooth.data.times import Clock
from nosmooth.estimators.fitting import prepare

STEPS = np.arange(400.0)
seeds = st.integers(0, 2**16)


def bursts(steps):
    """Smooth, but neither band-limited nor periodic."""
    return np.tanh(2 * np.sin(steps / 9) + np.sin(steps / 23.7))[None, :, None]


def kernels_of(values):
    return Channels.learn([(values, STEPS)])[0].kernels


def placed(index):
    blocks = read(pd.Series(0.0, index), "X")
    clock = Clock.learn(blocks, None)
    return clock, clock.place(blocks[0])


@given(st.permutations(["trajectory", "time", "channel"]), st.tuples(*[st.integers(1, 4)] * 3))
def test_data_arrays_round_trip_in_any_order(dims, shape):
    values = np.arange(np.prod(shape), dtype=float).reshape(shape)
    coords = {
        "trajectory": 10 + np.arange(shape[0]),
        "time": pd.date_range("2020", periods=shape[1]),
        "channel": list("abcd")[: shape[2]],
    }
    array = xr.DataArray(values, coords).transpose(*dims)
    (block,) = read(array, "X")
    assert_array_equal(block.load(), values)
    xr.testing.assert_identical(block.wrap(block.load(), block.index, block.names, False), array)


@given(
    st.integers(1, 9), st.sampled_from(["1-D", "2-D", "3-D", "Series", "DataFrame", "DataArray"])
)
def test_containers_round_trip(length, kind):
    values = np.arange(2.0 * length).reshape(length, 2)
    index = pd.date_range("2021-03-28", periods=length, freq="h", tz="Europe/Paris", name="t")
    data = {
        "1-D": values[:, 0],
        "2-D": values,
        "3-D": values[None],
        "Series": pd.Series(values[:, 0], index, name="a"),
        "DataFrame": pd.DataFrame(values, index, ["a", "b"]),
        "DataArray": xr.DataArray(values[:, 0], {"time": index.rename("time")}),
    }[kind]
    (block,) = read(data, "X")
    back = block.wrap(block.load(), block.index, block.names, block.is_flat)
    assert type(back) is type(data)
    assert back.equals(data) if hasattr(data, "equals") else np.array_equal(back, data)


def test_as_arrays_matches_names_and_reads_masks():
    frame = pd.DataFrame({"a": [1, 2], "b": pd.array([3, None], "Int64")})
    first, second = as_arrays([frame, frame[["b", "a"]]])
    assert_array_equal(first, [[1, 3], [2, np.nan]])
    assert_array_equal(second, first)
    assert_array_equal(as_arrays(np.ma.masked_equal([1, -99], -99)), [[[1], [np.nan]]])
    assert [a.shape for a in as_arrays([[1, 2, 3], [4, 5]])] == [(3, 1), (2, 1)]
    assert as_arrays(np.zeros((2, 3, 4))).shape == (2, 3, 4)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (np.zeros((2, 2, 2, 2)), "Reshape your data"),
        ([], "empty list"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "several channels named 'a'"),
        (pd.DataFrame({"when": pd.date_range("2020", periods=2)}), r"set_index\('when'\)"),
        (pd.DataFrame({"a": [1.0], "note": ["x"]}), r"numbers in \['note'\]"),
        (xr.DataArray(np.zeros((2, 2))), "Rename them to 'time'"),
        ([np.zeros((3, 2)), np.zeros((3, 1))], r"X\[1\] has 1 features"),
    ],
)
def test_bad_containers_say_why(data, message):
    with pytest.raises(ValueError, match=message):
        as_arrays(data)


@pytest.mark.parametrize(
    ("index", "message"),
    [
        ([0.0, 2.0, 1.0], r"row 2 \(1.0\) follows 2.0"),
        ([0, 1, 1], "row 2"),
        ([0.0, np.nan, 2.0], "Row 1 of X has no valid time"),
        (["a", "b", "c"], "not times"),
    ],
)
def test_bad_times_name_the_row(index, message):
    with pytest.raises(ValueError, match=message):
        placed(index)


KEPT = np.flatnonzero(np.random.default_rng(0).random(3000) > 0.2)
KEPT -= KEPT[0]


@pytest.mark.parametrize(
    ("index", "dt", "steps"),
    [
        (0.02 * KEPT, 0.02, KEPT),
        (np.float32(100 + 0.02 * KEPT), 0.02, KEPT),
        (1.7e9 + 0.001 * KEPT, 0.001, KEPT),
        (pd.Timestamp("2024", tz="UTC") + pd.to_timedelta(KEPT, "us"), 1e-6, KEPT),
        (np.round(np.arange(3000) / 60, 3), 1 / 60, np.arange(3000)),
        (pd.date_range("2000", periods=49, freq="MS"), 365.25 * 86400 / 12, np.arange(49)),
        (pd.date_range("2021", periods=366, tz="Europe/Paris"), 86400, np.arange(366)),
        (KEPT + 7, None, KEPT),
    ],
)
def test_regular_times_land_exactly_on_the_grid(index, dt, steps):
    clock, block = placed(index)
    assert clock.dt == (dt and pytest.approx(dt, rel=1e-4))
    assert_array_equal(block.steps, steps)


def test_jitter_is_kept_and_does_not_bias_the_step():
    times = 0.1 * (np.arange(3000) + np.random.default_rng(0).uniform(-0.3, 0.3, 3000))
    clock, block = placed(times)
    assert clock.dt == pytest.approx(0.1, rel=1e-3)
    assert_allclose(block.steps * clock.dt, times - times[0])


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2000", periods=40, freq="ME"),
        pd.date_range("2021-02-20", periods=40, tz="Europe/Paris"),
        pd.date_range("2021-03-26 16:00", periods=40, freq="h", tz="Europe/Paris"),
        pd.timedelta_range("0s", periods=40, freq="100ms"),
        pd.RangeIndex(5, 45),
    ],
)
def test_following_times_continue_the_calendar(index):
    clock, block = placed(index[:30])
    assert clock.following(block, 10).equals(index[30:])
    assert_array_equal(clock.beside(block, index[30:], "y"), np.arange(30, 40))


def test_values_on_the_grid_are_untouched():
    values = np.random.default_rng(0).normal(size=(3, 400, 2))
    kernels = kernels_of(values)
    assert resample(values, STEPS, STEPS, kernels)[0] is values
    values[1, 50:53, 0] = np.nan
    filled, gaps = resample(values, STEPS, STEPS, kernels)
    assert_array_equal(filled[~np.isnan(values)], values[~np.isnan(values)])
    assert_array_equal(gaps, 3 * np.isnan(values))


@pytest.mark.parametrize("grid", ["jittered", "thinned"])
def test_clean_data_is_resampled_as_well_as_by_a_quintic_spline(grid):
    rng = np.random.default_rng(0)
    steps = STEPS + rng.uniform(-0.3, 0.3, 400) if grid == "jittered" else STEPS[KEPT[KEPT < 400]]
    inner = STEPS[10:-10]
    ours = resample(bursts(steps), steps, inner, kernels_of(bursts(STEPS)))[0]
    spline = make_interp_spline(steps, bursts(steps), k=5, axis=1)(inner)
    assert np.std(ours - bursts(inner)) < 1.5 * np.std(spline - bursts(inner))


@pytest.mark.parametrize(("spacing", "missing", "bound"), [(1, 0.3, 1.1), (0.2, 0, 0.6)])
def test_noise_is_not_amplified_and_dense_noise_is_averaged(spacing, missing, bound):
    rng = np.random.default_rng(0)
    kernels = kernels_of(bursts(STEPS) + rng.normal(0, 0.1, (4, 400, 1)))
    steps = np.arange(0, 400, spacing)
    steps = steps + spacing * rng.uniform(-0.3, 0.3, len(steps))
    values = bursts(steps) + rng.normal(0, 0.1, (4, len(steps), 1))
    values[rng.random(values.shape) < missing] = np.nan
    assert np.std(resample(values, steps, STEPS, kernels)[0] - bursts(STEPS)) < 0.1 * bound


def test_slight_jitter_keeps_a_white_signal():
    values = np.random.default_rng(0).normal(size=(2, 400, 1))
    moved = resample(values, STEPS + 0.02, STEPS, kernels_of(values))[0]
    assert np.std(moved - values) < 0.05


def test_long_gaps_and_ends_do_not_overshoot():
    values = bursts(STEPS) + np.random.default_rng(0).normal(0, 0.01, (20, 400, 1))
    values[:, 100:160] = values[:, :9] = values[:, -9:] = np.nan
    filled = resample(values, STEPS, STEPS, kernels_of(bursts(STEPS)))[0]
    assert np.abs(filled).max() < 2


@given(seeds)
def test_resampling_reads_nothing_beyond_its_reach(seed):
    rng = np.random.default_rng(seed)
    values = np.where(rng.random((2, 60, 2)) < 0.3, np.nan, bursts(STEPS[:60]))
    changed, cut = values.copy(), rng.integers(1, 59)
    changed[:, cut:] = np.where(rng.random((60 - cut, 2)) < 0.5, np.nan, 9)
    kernels, steps = np.array([[2, 10, 1e-8]] * 2), STEPS[:60]
    a, b = (resample(v, steps, steps, kernels, reach=np.arange(60))[0] for v in (values, changed))
    assert_array_equal(a[:, :cut], b[:, :cut])


def sound_signals():
    rng, t = np.random.default_rng(0), np.arange(4000)
    smooth = np.sin(t / 40) + 0.4 * np.sin(t / 11.3)
    return {
        "quantised": np.round(12 * np.sin(t / 300)),
        "saturating": smooth.clip(-1.1, 1.0),
        "saturating once": np.minimum(smooth + 3 * np.exp(-(((t - 900) / 80) ** 2)), 1.6),
        "steps": rng.normal(size=40).repeat(100),
        "ramps and holds": np.interp(t, 100 * np.arange(41), rng.normal(size=21).repeat(2)[:41]),
        "noisy pulses": (t % 400 < 20) + rng.normal(0, 1e-3, 4000),
        "one noisy step": (t > 3800) + rng.normal(0, 1e-3, 4000),
        "constant": np.full(4000, 3.0),
        "spiky": np.round(255 * np.exp(4 * np.sin(t / 2.3) - 4) * (t % 700) / 700),
        "heavy tails": rng.standard_t(1.5, 4000),
        "rain": np.maximum(smooth - 1, 0),
        "coming to rest": np.float32(5 + np.exp(-t / 220) * np.sin(t / 5)),
    }


@pytest.mark.parametrize("name", sound_signals())
def test_working_sensors_have_no_faults(name):
    values = sound_signals()[name].astype(float)[:, None]
    assert Habits.learn(values).faults(values[None]) is None


@pytest.mark.parametrize("fault", ["sentinel", "held", "zero", "garbage", "spike"])
@pytest.mark.parametrize("digits", [1, 12])
def test_faults_are_found_exactly_and_spare_the_scaling(fault, digits):
    rng = np.random.default_rng(0)
    clean = np.round(20 + 3 * np.sin(np.arange(4000) / 7) + rng.normal(0, 0.3, 4000), digits)
    values, rows = clean.copy(), slice(1000, 1001 if fault == "spike" else 1200)
    garbage = rng.uniform(1e4, 2e4, 200)
    values[rows] = {"sentinel": -9999, "held": 20.05, "zero": 0, "spike": 1e7}.get(fault, garbage)
    channels, habits = Channels.learn([(values[None, :, None], np.arange(4000.0))])
    assert_array_equal(np.flatnonzero(habits.faults(values[None, :, None])), np.arange(4000)[rows])
    assert_allclose([channels.mean[0], channels.scale[0]], [clean.mean(), clean.std()], rtol=0.01)


@given(st.lists(st.integers(2, 400), min_size=1, max_size=30), st.booleans(), seeds)
def test_splits_share_no_target_and_no_window_crosses_a_record_or_gap(lengths, forecasts, seed):
    # Each value is its own address, and jumps between records and across the gap.
    rng = np.random.default_rng(seed)
    records = [sum(lengths[:i]) + 3.0 * i + np.arange(length) for i, length in enumerate(lengths)]
    for record in records:
        record[100:130] = np.nan
    xs = read(records, "X")
    parts = pair(Clock(None), xs, None if forecasts else xs, follows=forecasts)
    task = Task("forecasting", 1, 1, 5) if forecasts else Task("smoothing", 1, 1)
    held = split(parts, rng, task.horizon, lead_in=16)
    preparation = prepare(held.train, task, 10, rng)

    targets = []
    for group in held:
        examples = preparation.examples(group, Report())
        for x, y in examples.records():
            addresses = preparation.inputs.restore(x)[:, 0].round()
            assert_array_equal(np.diff(addresses), 1)
            targets.append(addresses[~np.isnan(y[:, 0])])
    everything = np.concatenate(records)
    assert_array_equal(np.sort(np.concatenate(targets)), everything[~np.isnan(everything)])

    trained_on = preparation.inputs.restore(preparation.examples(held.train, Report()).x)
    assert preparation.inputs.mean == pytest.approx(trained_on.mean(), abs=1e-2)


def test_the_memory_limit_can_be_set(monkeypatch):
    with pytest.raises(MemoryError, match=r"A table needs 9.0 GiB.*limit is 8 GiB. Use less"):
        check_memory(9 * 2**30, "a table", "use less")
    monkeypatch.setenv("NOSMOOTH_MEMORY_GIB", "10")
    check_memory(9 * 2**30, "a table", "use less")


def test_nothing_heavy_is_imported_until_it_is_needed():
    program = """
import sys, nosmooth
assert "numpy" not in sys.modules
import numpy as np
nosmooth.Forecaster("linear", horizon=2).fit(np.sin(np.arange(99))).predict(np.sin(np.arange(99)))
assert not {"torch", "xarray", "matplotlib", "numba"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
