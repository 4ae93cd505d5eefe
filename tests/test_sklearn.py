"""Both estimators inside scikit-learn's own checks and tools."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from nosmooth import Forecaster, SmoothingRegressor, registry
from nosmooth.architectures import Constant

pytestmark = pytest.mark.filterwarnings("ignore:::nosmooth", "ignore::UserWarning")
STEPS = np.arange(400.0)
BUILT_IN = [p.name for p in registry.architectures.plugins() if p.package == "nosmooth"]
ORDERED_IN_TIME = {
    "check_methods_sample_order_invariance": "shuffling the rows makes another record",
    "check_methods_subset_invariance": "a row's answer depends on the rows around it",
    "check_fit1d": "a 1-D X is the record of one channel",
}


def tiny(name):
    architecture = registry.architectures.resolve(name)
    sizes = {"width": 8, "depth": 1, "first_guess": "linear"}
    return architecture.set_params(
        **{k: sizes[k] for k in sizes.keys() & architecture.get_params()}
    )


@pytest.mark.parametrize("name", BUILT_IN)
@pytest.mark.parametrize("task", ["smoothing", "forecasting"])
def test_estimator_checks(name, task):
    architecture, settings = tiny(name), {"max_steps": 1, "batch_size": 2, "context": 2}
    if task == "smoothing":
        estimator = SmoothingRegressor(architecture, **settings)
    else:
        estimator = Forecaster(architecture, horizon=1, **settings)
    if task not in architecture.tasks:
        with pytest.raises(ValueError, match=f"'{name}' .* not {task}"):
            estimator.fit(np.sin(STEPS), np.sin(STEPS))
        return
    results = check_estimator(estimator, expected_failed_checks=ORDERED_IN_TIME, on_fail=None)
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}
    assert sum(result["status"] == "passed" for result in results) >= 35


@pytest.mark.parametrize("name", BUILT_IN)
def test_one_random_state_fixes_a_fit_on_trajectories(waves, name):
    X, y = waves(STEPS[:40], 24)
    model = SmoothingRegressor(tiny(name), max_steps=2, context=8, random_state=1)
    first, second = (clone(model).fit(X, y).predict(X) for _ in range(2))
    assert first.shape == y.shape
    assert_array_equal(first, second)


def test_nested_parameters_reach_a_name_or_the_default():
    assert SmoothingRegressor().set_params(architecture__width=24).architecture.width == 24
    model = Forecaster("linear").set_params(architecture="transformer", architecture__width=16)
    assert clone(model).get_params()["architecture__width"] == 16
    with pytest.raises(ValueError, match="width"):
        Forecaster("constant").set_params(architecture__width=16)


def test_a_parallel_search_over_names_and_nested_parameters(waves):
    y = waves(STEPS[:50], 40)[1]
    grid = [
        {"architecture": ["constant", "linear"]},
        {"architecture": ["analog"], "architecture__n_neighbors": [1, 2]},
    ]
    search = GridSearchCV(Forecaster(random_state=0), grid, cv=2, n_jobs=2, error_score="raise")
    assert search.fit(y[:, :40], y[:, 40:]).best_params_ == {"architecture": "linear"}
    assert len(set(search.cv_results_["mean_test_score"])) == 4


@pytest.mark.parametrize("kind", ["frame", "ragged", "time first", "trajectory first"])
def test_every_container_survives_cross_validation(waves, kind):
    def contain(values):
        if kind == "frame":
            return pd.DataFrame(values[0], pd.date_range("2020", periods=400, tz="Asia/Tokyo"))
        if kind == "ragged":
            return [record[: 100 + 30 * i] for i, record in enumerate(values)]
        array = xr.DataArray(values, {"time": STEPS}, ("trajectory", "time", "channel"))
        return array.transpose(kind.split()[0], ...)

    X, y = map(contain, waves(STEPS, 6))
    settings = {"architecture": "linear", "context": 12, "random_state": 0}
    for model, data in [
        (SmoothingRegressor(**settings), (X, y)),
        (Forecaster(horizon=5, **settings), (y,)),
    ]:
        assert cross_val_score(model, *data, cv=3, error_score="raise").min() > 0.999


def test_pipelines_with_pandas_output_keep_the_times(waves):
    X, y = (pd.DataFrame(a, STEPS / 10).add_prefix("c") for a in waves(STEPS))
    scaler = StandardScaler().set_output(transform="pandas")
    smoother = make_pipeline(scaler, SmoothingRegressor("linear", context=12))
    assert cross_val_score(smoother, X, y, cv=TimeSeriesSplit(2)).min() > 0.999
    pd.testing.assert_frame_equal(smoother.fit(X, y).predict(X), y, atol=0.1)
    forecaster = make_pipeline(scaler, Forecaster("linear", horizon=3)).fit(X)
    assert list(forecaster.predict(X).index) == pytest.approx([40, 40.1, 40.2])


def test_an_interrupt_stops_a_search(waves):
    class Interrupted(Constant):
        def fit(self, problem):
            raise KeyboardInterrupt

    search = GridSearchCV(SmoothingRegressor(Interrupted()), {"context": [2, 3]})
    with pytest.raises(KeyboardInterrupt):
        search.fit(*waves(STEPS))
