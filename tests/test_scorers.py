import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from nosmooth import Forecaster, SmoothingRegressor, metrics

pytestmark = pytest.mark.filterwarnings("ignore:The held-out error")

SCORERS = {name: getattr(metrics, name) for name in metrics.__all__ if name.endswith("_scorer")}


def waves(n_trajectories, n_times):
    rng = np.random.default_rng(0)
    phase = 0.3 * np.arange(n_times) + rng.uniform(0, 6, (n_trajectories, 1))
    clean = np.stack([np.sin(phase), 5 + 3 * np.cos(phase)], axis=2)
    return clean + rng.normal(0, 0.01, clean.shape)


def test_scorers_agree_with_their_metrics():
    past, future = np.split(waves(40, 60), [48], axis=1)
    model = Forecaster("linear").fit(past, future)
    pred = model.predict(past)
    reference = model.y_mean_ + np.outer([-1, 1], model.y_scale_)
    expected = {
        "r2": model.score(past, future),
        "relative_l2": -metrics.relative_l2(future, pred, reference).mean(),
        "normalized_rmse": -metrics.normalized_rmse(future, pred, reference),
        "improvement_over_constant": metrics.improvement_over_constant(
            future, pred, past, reference
        ),
        "valid_prediction_time": 12,
        "wasserstein_distance": -metrics.wasserstein_distance(future, pred),
        "state_space_kl": -metrics.state_space_kl(future, pred),
        "spectral_hellinger": -metrics.spectral_hellinger(future, pred),
        "delay_distance": -metrics.delay_distance(future, pred),
    }
    scores = {name[: -len("_scorer")]: f(model, past, future) for name, f in SCORERS.items()}
    assert scores == pytest.approx(expected, rel=1e-4)


def test_every_scorer_prefers_the_better_forecaster_in_a_backtest():
    search = GridSearchCV(
        Forecaster(horizon=20),
        {"architecture": ["constant", "linear"]},
        scoring=SCORERS,
        refit=False,
        cv=TimeSeriesSplit(2),
        error_score="raise",
    ).fit(waves(1, 1200)[0])
    ranks = {name: search.cv_results_[f"rank_test_{name}"].tolist() for name in SCORERS}
    assert ranks == {name: [2, 1] for name in SCORERS}
    improvement = search.cv_results_["mean_test_improvement_over_constant_scorer"]
    assert improvement[0] == pytest.approx(0, abs=1e-6)


def test_scorers_see_through_a_pipeline():
    X, y = np.split(waves(20, 60), 2, axis=2)
    pipeline = make_pipeline(FunctionTransformer(np.negative), SmoothingRegressor("linear"))
    pipeline.fit(X, y)
    assert metrics.r2_scorer(pipeline, X, y) == pytest.approx(pipeline.score(X, y))
    assert metrics.improvement_over_constant_scorer(pipeline, X, y) > 0.9
